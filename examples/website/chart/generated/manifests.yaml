---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: website-operator
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: website-operator
      namespace: website-system
      path: /mutate-examples-vane-dev-v1-website
  failurePolicy: Fail
  name: default.websites.examples.vane.dev
  rules:
  - apiGroups:
    - examples.vane.dev
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - websites
  sideEffects: None
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: website-operator
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: website-operator
      namespace: website-system
      path: /validate-examples-vane-dev-v1-website
  failurePolicy: Fail
  name: validate.websites.examples.vane.dev
  rules:
  - apiGroups:
    - examples.vane.dev
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - websites
  sideEffects: None
