---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: website-webhooks
rules:
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - website-operator
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  verbs:
  - get
  - patch
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: website-webhooks
  namespace: website-system
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
- apiGroups:
  - ""
  resourceNames:
  - website-certs
  resources:
  - secrets
  verbs:
  - get
  - update
  - watch
