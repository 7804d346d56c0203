---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: website-operator
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  - services
  verbs:
  - create
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - create
  - get
  - list
  - patch
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - get
  - update
  - watch
- apiGroups:
  - examples.vane.dev
  resources:
  - websites
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - examples.vane.dev
  resources:
  - websites/finalizers
  verbs:
  - update
- apiGroups:
  - examples.vane.dev
  resources:
  - websites/status
  verbs:
  - patch
