package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vane/vane/bench/internal/cluster"
	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/generate"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/bench/internal/report"
)

type options struct {
	all        bool
	cases      []benchCase
	contenders []contender.Contender
	runs       int

	// contents are the main cluster's.
	contents cluster.Contents
	// kindsChosen is set if the user named the kinds.
	kindsChosen bool

	serve, use          string
	results, profileDir string
	pages               report.Pages
}

// conflicts lists, for a flag, those that would have no effect beside it, or
// would keep its distorted figures.
var conflicts = map[string][]string{
	"all":     {"cases", "use"},
	"profile": {"results", "publish"},
	"use":     {"objects", "templates", "seed"},
	"serve":   {"all", "cases", "contenders", "runs", "use", "results", "publish", "profile"},
}

func parseOptions(args []string, usage io.Writer) (options, error) {
	var o options
	f := flag.NewFlagSet("bench", flag.ContinueOnError)
	f.SetOutput(usage)
	f.Usage = func() { printUsage(f) }
	f.BoolVar(&o.all, "all", false, "run every case")
	cases := f.String("cases", "", "run these `cases`, separated by commas")
	kinds := f.String("kinds", "pods,shards", "the `kinds` to measure; shards are the custom resources")
	contenders := f.String("contenders", "vane,controller-runtime,children,stripped,bridge,uncached,apply", "the `contenders` to measure")
	f.IntVar(&o.runs, "runs", 3, "samples of each figure")
	f.IntVar(&o.contents.Objects, "objects", 10_000, "objects of each kind")
	f.Uint64Var(&o.contents.Seed, "seed", 1, "the generator's seed")
	templates := f.String("templates", "", "make objects from the Pod templates in `FILE`; with --all, in addition to the generator's")
	f.StringVar(&o.serve, "serve", "", "load a server and keep it until interrupted, with its kubeconfig in `DIR`")
	f.StringVar(&o.use, "use", "", "measure on the server that --serve keeps in `DIR`")
	f.StringVar(&o.results, "results", "", "add the samples to those in `FILE`, after each case")
	f.StringVar((*string)(&o.pages), "publish", "", report.PublishUsage)
	f.StringVar(&o.profileDir, "profile", "", "write the operators' CPU and heap profiles to `DIR`; this distorts the figures")
	if err := f.Parse(args); err != nil {
		return o, err
	}
	if f.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q", f.Arg(0))
	}
	given := map[string]bool{}
	f.Visit(func(fl *flag.Flag) { given[fl.Name] = true })
	for name, others := range conflicts {
		if i := slices.IndexFunc(others, func(other string) bool { return given[other] }); given[name] && i >= 0 {
			return o, fmt.Errorf("--%s and --%s don't go together", name, others[i])
		}
	}
	if o.runs < 1 || o.contents.Objects < 10 {
		return o, errors.New("--runs must be at least 1, and --objects at least 10")
	}

	// With no case named, take a quick look at memory.
	if !o.all && !given["cases"] && o.serve == "" {
		*cases = "start"
		if !given["kinds"] {
			*kinds = protocol.Pods
		}
		if !given["contenders"] {
			*contenders = "vane,controller-runtime"
		}
		if !given["runs"] {
			o.runs = 1
		}
	}
	o.kindsChosen = given["kinds"]

	var errs [4]error
	if o.cases = allCases; given["cases"] || *cases != "" {
		o.cases, errs[0] = choose("case", *cases, allCases, func(c benchCase) string { return c.name })
	}
	o.contenders, errs[1] = choose("contender", *contenders, contender.All, func(c contender.Contender) string { return c.Name })
	o.contents.Resources, errs[2] = choose("kind", *kinds, []string{protocol.Pods, protocol.Shards}, func(k string) string { return k })
	if *templates != "" {
		o.contents.TemplatesName = filepath.Base(*templates)
		o.contents.Templates, errs[3] = readTemplates(*templates)
	}
	return o, errors.Join(errs[:]...)
}

// choose returns the named ones among known, in the order of known.
func choose[T any](what, list string, known []T, name func(T) string) ([]T, error) {
	wanted := strings.Split(list, ",")
	var names []string
	var chosen []T
	for _, k := range known {
		names = append(names, name(k))
		if slices.Contains(wanted, name(k)) {
			chosen = append(chosen, k)
		}
	}
	for _, w := range wanted {
		if !slices.Contains(names, w) {
			return nil, fmt.Errorf("unknown %s %q: choose from %s", what, w, strings.Join(names, ", "))
		}
	}
	return chosen, nil
}

func readTemplates(path string) ([]generate.Template, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading templates: %w", err)
	}
	templates, err := generate.ParseTemplates(text)
	if err != nil {
		return nil, fmt.Errorf("reading templates from %s: %w", path, err)
	}
	return templates, nil
}

func printUsage(f *flag.FlagSet) {
	fmt.Fprint(f.Output(), "Without --all or --cases, this starts Vane and controller-runtime once each, on Pods.\n\nCases:\n")
	for _, c := range allCases {
		fmt.Fprintf(f.Output(), "  %-8s %s\n", c.name, c.about)
	}
	fmt.Fprint(f.Output(), "\nFlags:\n")
	f.PrintDefaults()
}
