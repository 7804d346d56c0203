package hooks

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestFenceClosesAtItsDeadlineAndForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		f := NewFence("ns/lease", began.Add(time.Second))
		ctx, release := f.Bind(t.Context())
		defer release()
		if !f.Extend(began.Add(3*time.Second)) || f.Check() != nil {
			t.Fatal("closed before its deadline")
		}
		<-ctx.Done()
		fenced, ok := errors.AsType[*FencedError](context.Cause(ctx))
		if took := time.Since(began); !ok || fenced.Lease != "ns/lease" || took != 3*time.Second {
			t.Fatalf("the context ended after %s with %v", took, context.Cause(ctx))
		}
		late, release := f.Bind(t.Context())
		defer release()
		if f.Extend(time.Now().Add(time.Hour)) || f.Check() == nil || late.Err() == nil {
			t.Error("opened again")
		}
	})
}

func TestFenceNeedsNoTimerToRefuse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := NewFence("ns/lease", time.Now().Add(time.Second))
		f.alarm.Stop() // as in a process that has just woken
		time.Sleep(time.Second)
		if f.Check() == nil {
			t.Error("open at its deadline")
		}
	})
}

func TestFenceClosesWithTheOneThatItLiesWithin(t *testing.T) {
	deadline, cause := time.Now().Add(time.Hour), errors.New("lost")
	inner, outer := NewFence("inner", deadline), NewFence("outer", deadline)
	inner.Within(outer)
	if outer.Close(cause); !errors.Is(inner.Check(), cause) {
		t.Errorf("got %v", inner.Check())
	}
}

func TestUnseenWritesCountForTheOuterFenceToo(t *testing.T) {
	inner, outer := NewFence("member", time.Now().Add(time.Hour)), NewFence("election", time.Now().Add(time.Hour))
	defer inner.Close(errNotRenewed)
	defer outer.Close(errNotRenewed)
	inner.WroteUnseen(schema.GroupKind{Kind: "Before"})
	inner.Within(outer)
	inner.WroteUnseen(schema.GroupKind{Kind: "After"})
	if kinds := outer.Unseen(); len(kinds) != 2 {
		t.Errorf("the outer fence knows of %v", kinds)
	}
}
