package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vane/vane/cmd/vane/internal/kindwatch"
	"github.com/vane/vane/internal/observe/inspector/api"
)

type whyOptions struct {
	namespace, inspector string
	cluster              *string // nil if it is not given, and "" for the manager's
	output               outputFormat
	limit                int
	before               uint64
}

func newWhyCommand() *cobra.Command {
	var opts whyOptions
	cmd := &cobra.Command{
		Use:   "why KIND/NAME",
		Short: "Show why an object was reconciled, or why it has not been",
		Long: `Why prints an object's timeline from the inspector of a running operator: each
reconcile with its causes, changed fields, writes and error, and the events that
a predicate filtered out. The newest comes last.

Above that it says what the object waits for: a worker, its back-off or a timer,
and since or until when. It also says if this replica is a standby or lacks the
object's shard, if a controller has not started or a watch is failing, and if the
object is deleted, not in the cache, or doesn't decode.

Start the operator with VANE_INSPECT=:8082. If it runs in a cluster, forward the port:

  kubectl port-forward pod/POD 8082

KIND is any of kubectl's names for it. For keys that name no object, give the
controller's name instead. If several clusters have the name, choose with --cluster.`,
		Example: "  vane why website/hello -n shop\n  vane why database/orders --cluster eu-1\n  vane why deploy/hello --inspector :9000 -o json",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one object, as in 'vane why deploy/web'")
			}
			return nil
		},
		ValidArgsFunction: firstArgument(opts.completeObjects),
		RunE: func(cmd *cobra.Command, args []string) error {
			return why(cmd.Context(), args[0], opts, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&opts.namespace, "namespace", "n", "", "the object's `NAMESPACE` (default: the only one that has this name)")
	flags.Func("cluster", "the `NAME` that the operator has for the object's cluster, or '' for the manager's (default: the only one that has this name)", func(name string) error {
		opts.cluster = &name
		return nil
	})
	flags.StringVar(&opts.inspector, "inspector", "", "the inspector's `ADDRESS` (default: $VANE_INSPECT, or "+defaultInspector+")")
	flags.IntVar(&opts.limit, "limit", 20, "show the newest `N` entries")
	flags.Uint64Var(&opts.before, "before", 0, "show entries before the one with this `NUMBER`, which the output names when it leaves some out")
	opts.output.bind(cmd, "text or json")
	completeFlag(cmd, "namespace", opts.completePlaces(func(key api.Key) string { return key.Namespace }))
	completeFlag(cmd, "cluster", opts.completePlaces(func(key api.Key) string { return key.Cluster }))
	return cmd
}

func why(ctx context.Context, object string, opts whyOptions, out io.Writer) error {
	kind, name, _ := strings.Cut(object, "/")
	if kind == "" || name == "" {
		return fmt.Errorf("%q is not KIND/NAME, as in 'vane why deploy/web'", object)
	}
	address, err := inspectorAddress(opts.inspector)
	if err != nil {
		return err
	}
	query := opts.inCluster(url.Values{"kind": {kind}, "name": {name}, "namespace": {opts.namespace}, "limit": {strconv.Itoa(opts.limit)}})
	if opts.before > 0 {
		query.Set("before", strconv.FormatUint(opts.before, 10))
	}
	timeline, err := fetchTimeline(ctx, address, query)
	switch {
	case err != nil:
		return err
	case isUnknown(timeline):
		text := "the operator remembers no reconcile, event or write of " + subjectText(timeline)
		if timeline.ClusterError != "" {
			text += ", which is not ready: " + timeline.ClusterError
		} else if others := timeline.OtherClusters; len(others) > 0 {
			text += "; it knows that name in " + api.ListClusters(others)
		}
		for _, note := range timeline.Notes {
			text += "; " + noteText(note)
		}
		return errors.New(kindwatch.Printable(text))
	case opts.output == jsonOutput:
		text, err := json.MarshalIndent(timeline, "", "  ")
		if err != nil {
			return err
		}
		lines := strings.Split(string(text), "\n")
		for i, line := range lines {
			lines[i] = kindwatch.Printable(line)
		}
		_, err = fmt.Fprintln(out, strings.Join(lines, "\n"))
		return err
	default:
		_, err = io.WriteString(out, timelineText(timeline))
		return err
	}
}

// isUnknown reports whether the operator remembers nothing of an object, and either has no reason
// to give for that, or knows that there is no such object.
func isUnknown(t api.Timeline) bool {
	notCached := slices.ContainsFunc(t.Notes, func(n api.Note) bool { return n.Reason == api.ObjectNotCached })
	return t.Total == 0 && len(t.Keys) == 0 && (len(t.Notes) == 0 || notCached)
}

func (o *whyOptions) inCluster(query url.Values) url.Values {
	if o.cluster != nil {
		query.Set("cluster", *o.cluster)
	}
	return query
}

// keys searches those that the operator remembers, where the flags so far allow.
func (o *whyOptions) keys(ctx context.Context, search string) []api.Key {
	keys := fetchKeys(ctx, o.inspector, o.inCluster(url.Values{"q": {search}, "limit": {"1000"}}))
	return slices.DeleteFunc(keys, func(key api.Key) bool { return o.namespace != "" && o.namespace != key.Namespace })
}

// completeObjects offers the objects that the operator remembers.
func (o *whyOptions) completeObjects(cmd *cobra.Command, _ []string, word string) ([]string, cobra.ShellCompDirective) {
	_, name, _ := strings.Cut(word, "/")
	var objects []string
	for _, key := range o.keys(cmd.Context(), name) {
		objects = append(objects, cmp.Or(strings.ToLower(key.Kind.Kind), key.Controller)+"/"+key.Name)
	}
	return offer(word, objects)
}

// completePlaces offers the namespaces or the clusters of the object that is named, or else of all.
func (o *whyOptions) completePlaces(placeOf func(api.Key) string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
		var name string
		if len(args) > 0 {
			_, name, _ = strings.Cut(args[0], "/")
		}
		var places []string
		for _, key := range o.keys(cmd.Context(), name+" "+word) {
			if name == "" || name == key.Name {
				places = append(places, placeOf(key))
			}
		}
		return offer(word, places)
	}
}
