apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: mutating-webhook-configuration
webhooks:
  - name: stamp.dev.test
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore # so that a sample that comes too early gets past it
    clientConfig:
      service: {name: webhook-service, namespace: system, path: /stamp}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validating-webhook-configuration
webhooks:
  - name: judge.dev.test
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {name: webhook-service, namespace: system, path: /judge}
    # While it is down, this could stop a cluster from starting.
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [nodes, namespaces, secrets]}
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], operations: ["*"], resources: ["*"]}
