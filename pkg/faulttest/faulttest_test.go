package faulttest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/webhook"
)

func TestABadScenarioIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	for cause, spoil := range map[string]func(*Scenario){
		"has no Setup":                    func(s *Scenario) { s.Setup = nil },
		"has no Steps":                    func(s *Scenario) { s.Steps = nil },
		`step 2 ("idle") has no Do`:       func(s *Scenario) { s.Steps = append(s.Steps, Step{Name: "idle"}) },
		"can't be negative":               func(s *Scenario) { s.Parallel = -1 },
		"longer than its Patience":        func(s *Scenario) { s.Timeout = time.Second },
		"unset Options.LeaderElection":    func(s *Scenario) { s.Options.LeaderElection = true },
		"unset Options.ShardByNamespace":  func(s *Scenario) { s.Options.ShardByNamespace = true },
		"many managers run at once":       func(s *Scenario) { s.Options.Metrics.BindAddress = "127.0.0.1:8080" },
		"a namespace of its own":          func(s *Scenario) { s.Options.Cache.DefaultNamespaces = map[string]cache.Config{"a": {}, "b": {}} },
		"the Scenario's Skip: error":      func(s *Scenario) { s.Skip = "(" },
		"leaves out every run":            func(s *Scenario) { s.Skip = "." },
		`has no kind "widgets" to ignore`: func(s *Scenario) { s.Ignore = []string{"widgets.status"} },
		"no-such-directory":               func(s *Scenario) { s.CRDPaths = []string{"no-such-directory"} },
		"no place for a fault":            func(s *Scenario) { s.Setup = func(manager.Manager) error { return nil } },
		"Setup failed: boom":              func(s *Scenario) { s.Setup = func(manager.Manager) error { return errors.New("boom") } },
		"no kind is registered":           func(s *Scenario) { s.Options.Scheme = nil },
		"the step failed: boom": func(s *Scenario) {
			s.Steps[0].Do = func(context.Context, Cluster) error { return errors.New("boom") }
		},
	} {
		t.Run(cause, func(t *testing.T) {
			s := scenario(t, operator(dropsErrors), createWidget)
			spoil(&s)
			expectRefusal(t, s, cause)
		})
	}
}

func TestASetupMayRegisterWebhooks(t *testing.T) {
	t.Parallel()
	const name = "step1_crash_after_update_Widget_status"
	mustExplore(t, scenario(t, func(mgr manager.Manager) error {
		mgr.GetWebhookServer().Register("/validate", &webhook.Admission{})
		return operator(dropsErrors)(mgr)
	}, createWidget), name).expect(t, name, passed)
}
