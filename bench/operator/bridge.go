package main

import "github.com/vane/vane/bridge"

// The benchmark leaves this file out of every contender but the bridge.
func init() { newCache = bridge.NewCache }
