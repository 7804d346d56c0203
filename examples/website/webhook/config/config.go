// Package config holds the manifests that the webhooks need in a cluster.
package config

import _ "embed"

// Webhooks is the YAML of the mutating and the validating webhook configuration.
//
//go:embed manifests.yaml
var Webhooks []byte
