//go:build !linux

package main

// processorModel is known only where there is a /proc.
func processorModel() string { return "" }
