apiVersion: v2
name: website-operator
description: An operator that serves the files of a ConfigMap over HTTP
type: application
version: 0.1.0
appVersion: 0.1.0
