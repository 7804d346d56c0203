package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/vane/vane/internal/inspect/api"
	"github.com/vane/vane/internal/kindwatch"
)

const (
	defaultInspector = "localhost:8082"
	whyPatience      = 30 * time.Second
	maxTimelineBytes = 64 << 20
)

type whyOptions struct {
	namespace, inspector, output string
	limit                        int
}

func whyCommand() *cobra.Command {
	var opts whyOptions
	cmd := &cobra.Command{
		Use:   "why KIND/NAME",
		Short: "Show why an object was reconciled, and what came of it",
		Long: `Why prints an object's timeline from the inspector of a running operator: each
reconcile with its causes, changed fields, writes and error, and the events that
a predicate filtered out. The newest comes last.

Start the operator with VANE_INSPECT=:8082. If it runs in a cluster, forward the port:

  kubectl port-forward pod/POD 8082

KIND is any of kubectl's names for it. For keys that name no object, give the
controller's name instead.`,
		Example: "  vane why website/hello -n shop\n  vane why deploy/hello --inspector :9000 -o json",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one object, as in 'vane why deploy/web'")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return why(cmd.Context(), args[0], opts, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&opts.namespace, "namespace", "n", "", "the object's `NAMESPACE` (default: the only one that has this name)")
	flags.StringVar(&opts.inspector, "inspector", "", "the inspector's `ADDRESS` (default: $VANE_INSPECT, or "+defaultInspector+")")
	flags.StringVarP(&opts.output, "output", "o", "text", "the `FORMAT`: text or json")
	flags.IntVar(&opts.limit, "limit", 20, "show the newest `N` entries")
	return cmd
}

func why(ctx context.Context, object string, opts whyOptions, out io.Writer) error {
	kind, name, _ := strings.Cut(object, "/")
	if kind == "" || name == "" {
		return fmt.Errorf("%q is not KIND/NAME, as in 'vane why deploy/web'", object)
	}
	if opts.output != "text" && opts.output != "json" {
		return fmt.Errorf("unknown output format %q: use text or json", opts.output)
	}
	address, err := inspectorAddress(opts.inspector)
	if err != nil {
		return err
	}
	query := url.Values{"kind": {kind}, "name": {name}, "namespace": {opts.namespace}, "limit": {strconv.Itoa(opts.limit)}}
	timeline, err := fetchTimeline(ctx, address, query)
	switch {
	case err != nil:
		return err
	case timeline.Total == 0 && len(timeline.Keys) == 0:
		return fmt.Errorf("the operator remembers no reconcile, event or write of %s", kindwatch.Printable(objectText(timeline.Object)))
	case opts.output == "json":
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

// inspectorAddress takes what VANE_INSPECT takes, and the URL that a browser shows.
func inspectorAddress(flag string) (string, error) {
	variable := os.Getenv("VANE_INSPECT")
	if variable == "0" {
		variable = ""
	}
	given := cmp.Or(flag, variable, defaultInspector)
	address, _, _ := strings.Cut(strings.TrimPrefix(given, "http://"), "/")
	host, port, err := net.SplitHostPort(address)
	if number, _ := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return "", fmt.Errorf("%q is no address of an inspector; give --inspector one such as %s", given, defaultInspector)
	}
	return net.JoinHostPort(cmp.Or(host, "localhost"), port), nil
}

func fetchTimeline(ctx context.Context, address string, query url.Values) (timeline api.Timeline, err error) {
	ctx, cancel := context.WithTimeout(ctx, whyPatience)
	defer cancel()
	location := url.URL{Scheme: "http", Host: address, Path: api.Root + "timeline", RawQuery: query.Encode()}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, location.String(), nil)
	if err != nil {
		return timeline, err
	}
	// The inspector is local, so no proxy can reach it.
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return timeline, fmt.Errorf("no inspector answers at %s; start the operator with VANE_INSPECT, and forward the port if it runs in a cluster: %w", address, err)
	}
	defer resp.Body.Close()

	body := json.NewDecoder(io.LimitReader(resp.Body, maxTimelineBytes))
	var failure api.Failure
	switch {
	case resp.StatusCode == http.StatusOK && body.Decode(&timeline) == nil && timeline.Object.Name != "":
		return timeline, nil
	case resp.StatusCode != http.StatusOK && body.Decode(&failure) == nil && failure.Message != "":
		return timeline, errors.New(kindwatch.Printable(failure.Message))
	default:
		return timeline, fmt.Errorf("%s sent no timeline (status %d); is that the inspector's port?", address, resp.StatusCode)
	}
}
