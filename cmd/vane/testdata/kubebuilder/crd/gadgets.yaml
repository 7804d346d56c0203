apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gadgets.dev.test
spec:
  group: dev.test
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {name: webhook-service, namespace: system, path: /convert}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, required: [spec], properties: {spec: {type: object}}}
    - name: v2
      served: true
      storage: false
      schema:
        openAPIV3Schema: {type: object, required: [spec], properties: {spec: {type: object}}}
