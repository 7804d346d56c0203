package faulttest_test

import "testing"

func TestTheExamplePasses(t *testing.T) { testProfiler(t) }
