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

	"github.com/vane/vane/cmd/vane/internal/kindwatch"
	"github.com/vane/vane/internal/observe/inspector/api"
)

const (
	defaultInspector = "localhost:8082"
	inspectorTimeout = 30 * time.Second
	maxAnswerBytes   = 64 << 20
)

// inspectorAddress takes what VANE_INSPECT takes, and the URL that a browser shows.
func inspectorAddress(flag string) (string, error) {
	variable := os.Getenv("VANE_INSPECT")
	if variable == "0" {
		variable = ""
	}
	given := cmp.Or(flag, variable, defaultInspector)
	address, _, _ := strings.Cut(strings.TrimPrefix(given, "http://"), "/")
	host, port, err := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(port, 10, 16)
	if err != nil || portErr != nil || number == 0 {
		return "", fmt.Errorf("%q is no address of an inspector; give --inspector one such as %s", given, defaultInspector)
	}
	return net.JoinHostPort(cmp.Or(host, "localhost"), port), nil
}

func fetchTimeline(ctx context.Context, address string, query url.Values) (api.Timeline, error) {
	ctx, cancel := context.WithTimeout(ctx, inspectorTimeout)
	defer cancel()
	return fetch(ctx, address, "timeline", query, func(t api.Timeline) bool { return t.Object.Name != "" })
}

// fetchKeys serves completion, which has no way to report an error. Objects that are no keys have no controller.
func fetchKeys(ctx context.Context, inspector string, query url.Values) []api.Key {
	address, err := inspectorAddress(inspector)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	keys, _ := fetch(ctx, address, "keys", query, func(k api.Keys) bool { return !k.Now.IsZero() })
	for _, other := range keys.Others {
		keys.Keys = append(keys.Keys, api.Key{Object: other.Object})
	}
	return keys.Keys
}

// fetch asks one of the inspector's routes. genuine tells its answer from another server's JSON.
func fetch[T api.Timeline | api.Keys](ctx context.Context, address, route string, query url.Values, genuine func(T) bool) (answer T, err error) {
	location := url.URL{Scheme: "http", Host: address, Path: api.Root + route, RawQuery: query.Encode()}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, location.String(), nil)
	if err != nil {
		return answer, err
	}
	// The inspector is local, so no proxy can reach it.
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return answer, fmt.Errorf("no inspector answers at %s; start the operator with VANE_INSPECT, and forward the port if it runs in a cluster: %w", address, err)
	}
	defer resp.Body.Close()

	body := json.NewDecoder(io.LimitReader(resp.Body, maxAnswerBytes))
	var failure api.Failure
	switch {
	case resp.StatusCode == http.StatusOK && body.Decode(&answer) == nil && genuine(answer):
		return answer, nil
	case resp.StatusCode != http.StatusOK && body.Decode(&failure) == nil && failure.Message != "":
		return answer, errors.New(kindwatch.Printable(failure.Message))
	default:
		return answer, fmt.Errorf("%s sent no %s (status %d); is that the inspector's port?", address, route, resp.StatusCode)
	}
}
