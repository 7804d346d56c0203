package config

import (
	"flag"
	"os"
	"testing"

	"github.com/spf13/cobra"

	other "github.com/vane/vane/pkg/client/config/testdata/controller-runtime/pkg/client/config"
)

var parsers = map[string]func(*flag.FlagSet, []string) error{
	"flag": (*flag.FlagSet).Parse,
	"cobra": func(fs *flag.FlagSet, args []string) error {
		cmd := &cobra.Command{Run: func(*cobra.Command, []string) {}}
		cmd.PersistentFlags().AddGoFlagSet(fs)
		cmd.SetArgs(args)
		return cmd.Execute()
	},
}

func TestTheFlagReachesBothLibrariesInEitherOrder(t *testing.T) {
	for parser, parse := range parsers {
		for _, first := range []string{"vane", "controller-runtime"} {
			t.Run(parser+"/"+first+" first", func(t *testing.T) {
				t.Setenv("KUBECONFIG", "another-cluster")
				var ours kubeconfigFlag
				fs := flag.NewFlagSet("", flag.ContinueOnError)
				if first == "vane" {
					ours.register(fs)
				}
				theirs := other.Init(fs)
				ours.register(fs)
				if err := parse(fs, []string{"--kubeconfig", "wanted"}); err != nil {
					t.Fatal(err)
				}
				if ours.get() != "wanted" || theirs() != "wanted" {
					t.Errorf("Vane loads %q and controller-runtime %q", ours.get(), theirs())
				}
			})
		}
	}
}

func TestAloneTheFlagLeavesTheEnvironmentAsItIs(t *testing.T) {
	t.Setenv("KUBECONFIG", "another-cluster")
	for parser, parse := range parsers {
		var ours kubeconfigFlag
		fs := flag.NewFlagSet("", flag.ContinueOnError)
		other.Forward(func() { ours.register(fs) })
		if err := parse(fs, []string{"--kubeconfig=wanted"}); err != nil {
			t.Fatal(err)
		}
		if env := os.Getenv("KUBECONFIG"); ours.get() != "wanted" || env != "another-cluster" {
			t.Errorf("%s: Vane loads %q, and KUBECONFIG is %q", parser, ours.get(), env)
		}
	}
}

func TestAProgramsOwnFlagSetReachesBothLibraries(t *testing.T) {
	for _, first := range []string{"vane", "controller-runtime"} {
		t.Setenv("KUBECONFIG", "another-cluster")
		var ours kubeconfigFlag
		global, own := flag.NewFlagSet("", flag.ContinueOnError), flag.NewFlagSet("", flag.ContinueOnError)
		if first == "vane" {
			ours.register(global)
		}
		theirs := other.Init(global)
		ours.register(global)
		ours.register(own)
		if err := own.Parse([]string{"--kubeconfig=wanted"}); err != nil {
			t.Fatal(err)
		}
		if ours.get() != "wanted" || theirs() != "wanted" {
			t.Errorf("%s first: Vane loads %q and controller-runtime %q", first, ours.get(), theirs())
		}
	}
}
