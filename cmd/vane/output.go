package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// outputFormat is the value of --output.
type outputFormat string

const (
	textOutput outputFormat = "text"
	jsonOutput outputFormat = "json"
)

func (f *outputFormat) bind(cmd *cobra.Command, usage string) {
	*f = textOutput
	cmd.Flags().VarP(f, "output", "o", "the `FORMAT`: "+usage)
	completeFlag(cmd, "output", func(_ *cobra.Command, _ []string, word string) ([]string, cobra.ShellCompDirective) {
		return offer(word, []string{string(textOutput), string(jsonOutput)})
	})
}

func (f *outputFormat) Set(value string) error {
	if *f = outputFormat(value); *f != textOutput && *f != jsonOutput {
		return fmt.Errorf("unknown output format %q: use text or json", value)
	}
	return nil
}

func (f *outputFormat) String() string { return string(*f) }
func (*outputFormat) Type() string     { return "string" }
