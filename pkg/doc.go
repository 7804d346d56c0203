// Package pkg holds no code. The packages below it are Vane's API, at controller-runtime's paths.
//
// Start with [github.com/vane/vane], which gathers the names that most operators need.
package pkg
