apiVersion: v1
kind: ServiceAccount
metadata: {name: controller-manager, namespace: system}
---
# Kubebuilder leaves the namespace of these two to kustomize.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: manager}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: manager}
subjects:
  - {kind: ServiceAccount, name: controller-manager, namespace: system}
