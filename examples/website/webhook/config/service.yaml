apiVersion: v1
kind: Service
metadata:
  name: website-operator
  namespace: website-system
spec:
  selector:
    app: website-operator
  ports:
  - port: 443
    targetPort: 9443
