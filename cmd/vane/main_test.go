package main

import (
	"bytes"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/testing/testenv"
)

const beVane = "VANE_TEST_RUN_MAIN"

// TestMain lets the test binary be run as the vane command.
func TestMain(m *testing.M) {
	if os.Getenv(beVane) != "" {
		main()
		return
	}
	testenv.Main(m)
}

// vane inherits no variable, and so knows no cluster but the given one.
func vane(t *testing.T, kubeconfig string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = []string{beVane + "=1", "KUBECONFIG=" + kubeconfig}
	return cmd
}

// execute runs a command in this process, and returns its standard output.
func execute(args ...string) (string, error) {
	var out bytes.Buffer
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	err := root.Execute()
	return out.String(), err
}

// tree returns cmd and all the commands below it.
func tree(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		all = append(all, tree(child)...)
	}
	return all
}

func TestEveryCommandsHelpHasExamplesThatParse(t *testing.T) {
	for _, cmd := range tree(newRootCommand()) {
		help, err := execute(append(strings.Fields(cmd.CommandPath())[1:], "--help")...)
		if err != nil || cmd.Example == "" || !strings.Contains(help, "Examples:\n"+cmd.Example) {
			t.Errorf("%s --help has no examples: %v\n%s", cmd.CommandPath(), err, help)
		}
		for line := range strings.Lines(cmd.Example) {
			if !strings.Contains(line, cmd.CommandPath()) {
				t.Errorf("%q is no example of %s", line, cmd.CommandPath())
			}
			checkCommandLine(t, line)
		}
	}
}

// checkCommandLine takes a line of shell that calls vane, and parses that call.
func checkCommandLine(t *testing.T, line string) {
	t.Helper()
	_, call, _ := strings.Cut(line, "vane ")
	if end := strings.IndexAny(call, "#|)"); end >= 0 {
		call = call[:end]
	}
	cmd, args, err := newRootCommand().Find(strings.Fields(call))
	if err == nil {
		err = cmd.ParseFlags(args)
	}
	if err == nil {
		err = cmd.ValidateArgs(cmd.Flags().Args())
	}
	if err == nil {
		err = cmd.ValidateFlagGroups()
	}
	if err != nil {
		t.Errorf("%s: %v", strings.TrimSpace(line), err)
	}
}

func TestMistakesEndWithStatus1AndNoOutput(t *testing.T) {
	for args, want := range map[string]string{
		"wacth":          "Did you mean this?\n\twatch",
		"--verbose":      "see 'vane --help'",
		"version now":    `unknown command "now"`,
		"completion":     "name a shell",
		"completion csh": `unknown command "csh"`,
		"migrate a b":    "at most 1 arg",
	} {
		cmd := vane(t, os.DevNull, strings.Fields(args)...)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		if stdout, _ := cmd.Output(); cmd.ProcessState.ExitCode() != 1 || len(stdout) > 0 || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s: %s, with %q and %q; want %q", args, cmd.ProcessState, stdout, &stderr, want)
		}
	}
}

func TestVersionNamesVaneGoAndKubernetes(t *testing.T) {
	info, _ := debug.ReadBuildInfo()
	want := []string{vaneVersion(info), runtime.Version(), "Kubernetes " + controlplane.KubernetesVersion}
	for _, arg := range []string{"version", "--version"} {
		out, err := execute(arg)
		if err != nil || !slices.EqualFunc(slices.Collect(strings.Lines(out)), want, strings.Contains) {
			t.Errorf("%s: got %q and %v, want lines with %q", arg, out, err, want)
		}
	}
}

func TestVersionSaysWhatWasBuilt(t *testing.T) {
	const unknown = "unknown (built without version control information)"
	for info, want := range map[*debug.BuildInfo]string{
		nil:                                      unknown,
		{Main: debug.Module{Version: "(devel)"}}: unknown,
		{Main: debug.Module{Version: "v1.2.3"}}:  "v1.2.3",
		{Main: debug.Module{Version: "v0.0.0", Replace: &debug.Module{Path: "../vane", Version: "(devel)"}}}: "replaced by ../vane (devel)",
	} {
		if got := vaneVersion(info); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
