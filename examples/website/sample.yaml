apiVersion: v1
kind: ConfigMap
metadata:
  name: hello-pages
  namespace: default
data:
  index.html: |
    <h1>Hello from Vane</h1>
---
apiVersion: examples.vane.dev/v1
kind: Website
metadata:
  name: hello
  namespace: default
spec:
  content: hello-pages
  replicas: 2
