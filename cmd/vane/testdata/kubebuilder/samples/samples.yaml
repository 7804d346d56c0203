apiVersion: v1
kind: ConfigMap
metadata: {name: sample}
---
apiVersion: dev.test/v2
kind: Gadget
metadata: {name: sample}
spec:
  # Kubebuilder leaves this empty.
