image:
  # No image is published. Build ../Dockerfile, and name the result here.
  repository: website-operator
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica reconciles, and all answer the webhooks.
replicas: 2

# How long a Pod that is stopping goes on with its running reconciles, and answers the webhooks
# while the Service drops it.
drainSeconds: 10

# More flags, such as --zap-log-level=debug.
extraArgs: []

# The service accounts that may read the metrics, such as {namespace: monitoring, name: prometheus}.
# One whose own role lets it get /metrics needs no entry.
metricsReaders: []

resources:
  requests:
    cpu: 50m
    memory: 64Mi
  # The operator caches each site, with its children and its content. Raise this for many sites.
  limits:
    memory: 256Mi

podAnnotations: {}
nodeSelector: {}
tolerations: []
