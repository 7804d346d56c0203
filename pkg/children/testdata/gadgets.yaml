# The tests fill in the names and the scope. It has no status subresource.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec:
  group: children.vane.dev
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status:
              type: object
              additionalProperties: {type: string}
            spec:
              type: object
              properties:
                mode: {type: string, default: plain}
                tuning:
                  type: object
                  default: {}
                  properties:
                    level: {type: integer, default: 3}
                    note: {type: string}
                routes:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [id, zone]
                  items:
                    type: object
                    required: [id]
                    properties:
                      id: {type: integer}
                      zone: {type: string, default: here}
                      note: {type: string}
                      weight: {type: integer, default: 1}
                tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
                users: {type: array, x-kubernetes-list-type: set, items: {type: integer}}
                groups:
                  type: object
                  additionalProperties: {type: array, x-kubernetes-list-type: set, items: {type: string}}
                selector:
                  type: object
                  x-kubernetes-map-type: atomic
                  additionalProperties: {type: string}
                args: {type: array, items: {type: string}}
                values: {type: object, x-kubernetes-preserve-unknown-fields: true}
