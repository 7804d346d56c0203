// Package config holds the manifests that the operator needs in a cluster.
package config

import _ "embed"

// CRD is the YAML that defines the Website resource.
//
//go:embed examples.vane.dev_websites.yaml
var CRD []byte
