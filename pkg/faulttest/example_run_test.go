package faulttest_test

import (
	"testing"

	"github.com/vane/vane/internal/testing/testenv"
)

func TestTheExamplePasses(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	testProfiler(t)
}

func TestTheOutsideExamplePasses(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	testBuckets(t)
}
