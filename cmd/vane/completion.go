package main

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// completionTimeout is how long a press of Tab waits for a server.
const completionTimeout = 5 * time.Second

var (
	completeFiles       = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	completeDirectories = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
)

// addCompletion adds `vane completion`. Files are offered only where a command asks for them.
func addCompletion(root *cobra.Command) {
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	root.InitDefaultCompletionCmd()
	completion := subcommand(root, "completion")
	// Otherwise a mistyped shell would source the help text.
	completion.RunE = func(*cobra.Command, []string) error {
		return errors.New("name a shell: bash, fish, powershell or zsh")
	}
	examples := map[string]string{
		"bash":       "  source <(vane completion bash)",
		"fish":       "  vane completion fish | source",
		"powershell": "  vane completion powershell | Out-String | Invoke-Expression",
		"zsh":        "  source <(vane completion zsh)",
	}
	var all []string
	for _, shell := range completion.Commands() {
		shell.Example = examples[shell.Name()]
		all = append(all, shell.Example)
	}
	completion.Example = strings.Join(all, "\n")
}

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(name, complete); err != nil {
		panic(err) // only for a flag that cmd lacks
	}
}

// firstArgument completes for a command that takes one argument.
func firstArgument(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, word)
	}
}

// Names come from the cluster, and must steer neither the shell nor the terminal.
var plainWord = regexp.MustCompile(`^\w[\w.,:/@+=-]*$`)

// offer returns the candidates that begin with word.
func offer(word string, candidates []string) ([]string, cobra.ShellCompDirective) {
	candidates = slices.DeleteFunc(candidates, func(c string) bool { return !strings.HasPrefix(c, word) || !plainWord.MatchString(c) })
	slices.Sort(candidates)
	return slices.Compact(candidates), cobra.ShellCompDirectiveNoFileComp
}
