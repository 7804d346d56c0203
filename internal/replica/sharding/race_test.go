//go:build race

package sharding

func init() { racing = true }
