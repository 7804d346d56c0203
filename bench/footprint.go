package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/procfs"
	"github.com/vane/vane/bench/internal/report"
)

// idleTime is how long the smallest operator rests before its memory is read.
const idleTime = time.Second

func (t *trial) minimal(ctx context.Context) error {
	size := &report.Row{ID: "binary", Title: "binary size", Unit: report.Bytes}
	idle := &report.Row{ID: "idle-rss", Title: "idle RSS", Unit: report.Bytes}
	for _, c := range t.rivals() {
		binary, err := t.binary(ctx, c, "minimal")
		if err != nil {
			return err
		}
		info, err := os.Stat(binary)
		if err != nil {
			return err
		}
		size.Add(c, float64(info.Size()))
		for run := 0; run < t.runs && procfs.Available; run++ {
			rss, err := idleRSS(ctx, binary, t.cluster.Kubeconfig)
			if err != nil {
				return fmt.Errorf("%s: %w", c.Name, err)
			}
			idle.Add(c, rss)
		}
	}
	t.figures.Section(minimalSection, "The smallest operator").Put(size, idle)
	return nil
}

// idleRSS waits for the line that the operator prints in its first reconcile.
func idleRSS(ctx context.Context, binary, kubeconfig string) (float64, error) {
	var stderr bytes.Buffer
	cmd := contender.Command(ctx, binary, kubeconfig)
	cmd.Stderr = &stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	if !bufio.NewScanner(out).Scan() {
		return 0, fmt.Errorf("the operator ended before it reconciled: %w\n%s", cmd.Wait(), &stderr)
	}
	time.Sleep(idleTime)
	memory, err := procfs.Read(cmd.Process.Pid)
	// Both fail only to say that the process was killed.
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	return memory.RSS, err
}
