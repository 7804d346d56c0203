nameReference:
- kind: Service
  version: v1
