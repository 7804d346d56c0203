package main

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/pkg/client"
)

// These tests show that each check of the replicas can fail.

func collect(problems *[]string) func(error) {
	return func(err error) { *problems = append(*problems, err.Error()) }
}

func TestTwoReplicasInOneNamespaceAreFound(t *testing.T) {
	lost, cancel := context.WithCancelCause(t.Context())
	cancel(&client.FencedError{})
	ended, cancel := context.WithCancelCause(t.Context())
	cancel(nil)
	for _, test := range []struct {
		first                          func() context.Context
		replica, controller, namespace string
		want                           string
	}{
		{t.Context, "b", "parts", "shop", "two replicas"},
		{t.Context, "b", "census", "shop", "two replicas"},
		{t.Context, "a", "parts", "shop", "twice at once"},
		{t.Context, "a", "census", "shop", ""},
		{t.Context, "b", "parts", "mail", ""},
		{func() context.Context { return ended }, "b", "parts", "shop", "two replicas"},
		{func() context.Context { return lost }, "b", "parts", "shop", ""},
	} {
		var problems []string
		l := newLedger(collect(&problems))
		first := &turn{ctx: t.Context(), replica: "a", controller: "parts", key: client.ObjectKey{Namespace: "shop"}}
		l.begin(first)
		first.ctx = test.first()
		l.begin(&turn{ctx: t.Context(), replica: test.replica, controller: test.controller, key: client.ObjectKey{Namespace: test.namespace}})
		expectProblem(t, test.want, problems)
	}
}

func TestAStaleReadIsFound(t *testing.T) {
	pod := func(version string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}}
	}
	for _, test := range []struct {
		version string
		after   time.Duration
		want    string
	}{{"4", time.Hour, "a stale read"}, {"5", time.Hour, ""}, {"4", -time.Hour, ""}} {
		var problems []string
		l := newLedger(collect(&problems))
		l.wrote("a", pod("5"))
		l.read("b", pod(test.version), time.Now().Add(test.after))
		expectProblem(t, test.want, problems)
	}
}

func TestTheDeleteOfAnObjectThatExistsIsFound(t *testing.T) {
	for want, deleted := range map[string]metav1.ObjectMeta{"which exists": {UID: "u"}, "": {UID: "gone"}} {
		var problems []string
		l := newLedger(collect(&problems))
		l.heardOfDelete("a", &corev1.Pod{ObjectMeta: deleted})
		if _, err := l.checkedSnapshot(func() (*snapshot, error) { return convergedCluster(), nil }); err != nil {
			t.Fatal(err)
		}
		expectProblem(t, want, problems)
	}
}

func TestAShortOrOldAnswerToAProbeIsFound(t *testing.T) {
	at := func(n int, version string) corev1.ConfigMap {
		return corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: tenant(n), ResourceVersion: version}}
	}
	for want, got := range map[string][]corev1.ConfigMap{
		"":                                  {at(0, "1"), at(1, "5")},
		"missed the landmark of tenant-000": {at(1, "5")},
		"after it had written 5":            {at(0, "1"), at(1, "4")},
	} {
		var problems []string
		p := &probe{fail: collect(&problems), written: map[string]uint64{tenant(1): 5}}
		p.expect("a List", got, 0, 2)
		expectProblem(t, want, problems)
	}
}

func TestACacheBeyondOrBelowItsShareIsFound(t *testing.T) {
	all := map[string]int{"Widget": 1, "ConfigMap": 1, "Pod": 1, "Secret": 1}
	expectProblem(t, "", surplus("a", all, []string{""}, convergedCluster()))
	expectProblem(t, "", surplus("a", map[string]int{"Secret": 1}, nil, convergedCluster()))
	expectProblem(t, "caches 1 of the kind Pod, and its share has 0", surplus("a", all, nil, convergedCluster()))
	expectProblem(t, "caches 0 of the kind Secret", surplus("a", nil, nil, convergedCluster()))
}

func TestANamespaceIsHeldWhileAnyOfItsReconcilesRuns(t *testing.T) {
	l := newLedger(func(err error) { t.Error(err) })
	key := client.ObjectKey{Namespace: "shop"}
	endStalled := l.begin(&turn{ctx: t.Context(), replica: "a", controller: "pulse", key: key})
	l.begin(&turn{ctx: t.Context(), replica: "a", controller: "parts", key: key})()
	if got := l.holders(time.Now())["shop"]; got != "a" {
		t.Errorf("during a reconcile, the holder is %q", got)
	}
	endStalled()
	if got := l.holders(time.Now())["shop"]; got != "" {
		t.Errorf("after it, the holder is %q", got)
	}
}
