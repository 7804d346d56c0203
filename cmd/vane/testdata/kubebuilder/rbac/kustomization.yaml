resources:
- role.yaml
