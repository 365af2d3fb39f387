package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/shuffled/shuffled/examples/otelcol/internal/dnstest"
)

// DNS gives addresses and no ports, so each backend has a loopback address of its own.
var hosts = []string{"127.0.0.2", "127.0.0.3", "127.0.0.4"}

// A tier is one upstream Collector process and three backends. Its processes end with ctx.
type tier struct {
	ctx         context.Context
	binary, dir string
	contender   contender
	rates       [3]int
	port        string
	dns         *dnstest.Server
	upstream    *exec.Cmd
	backends    [3]*exec.Cmd
}

func (t *tier) start() (err error) {
	if t.dns, err = dnstest.Start(hosts...); err != nil {
		return err
	}
	context.AfterFunc(t.ctx, t.dns.Close)
	free, err := net.Listen("tcp", hosts[0]+":0")
	if err != nil {
		return err
	}
	_, t.port, _ = net.SplitHostPort(free.Addr().String())
	free.Close()
	for i := range t.backends {
		if err := t.startBackend(i); err != nil {
			return err
		}
	}
	t.upstream, err = t.collector("upstream", fmt.Sprintf("source: {file: %q}", t.path("sent")), t.contender.exporter)
	return err
}

func (t *tier) startBackend(i int) (err error) {
	sink := fmt.Sprintf("sink: {file: %q, rate: %d}", t.path(hosts[i]), t.rates[i])
	t.backends[i], err = t.collector(hosts[i], t.contender.receiver, sink)
	return err
}

// collector starts a process with one pipeline, and waits until it is ready.
func (t *tier) collector(name, receiver, exporter string) (*exec.Cmd, error) {
	from, _, _ := strings.Cut(receiver, ":")
	to, _, _ := strings.Cut(exporter, ":")
	config := strings.NewReplacer("$HOST", name, "$PORT", t.port, "$DNS", t.dns.Addr(), "$CODEC", t.contender.codec()).Replace(fmt.Sprintf(
		"yaml:{receivers: {%s}, exporters: {%s}, service: {telemetry: {metrics: {level: none}}, pipelines: {traces: {receivers: [%s], exporters: [%s]}}}}",
		receiver, exporter, from, to))
	cmd := exec.CommandContext(t.ctx, t.binary, "--config", config)
	cmd.Env = append([]string{"GOGC=400"}, os.Environ()...)
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	var log strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(stderr, &log)); lines.Scan(); {
		if strings.Contains(lines.Text(), "Everything is ready") {
			go io.Copy(io.Discard, stderr) //nolint:errcheck // it ends with the process
			return cmd, nil
		}
	}
	return cmd, errors.Join(t.ctx.Err(), fmt.Errorf("%s did not start:\n%s", name, &log))
}

func (t *tier) path(name string) string { return filepath.Join(t.dir, name) }

// kill ends a process, if it still runs, without warning.
func kill(cmd *exec.Cmd) {
	if cmd != nil && cmd.Process.Kill() == nil {
		_ = cmd.Wait() // it reports the kill
	}
}

// measure returns the spans that the backends stored over the next while, for each
// second and for each second of processor time in all four processes.
func (t *tier) measure(while time.Duration) (perSecond, perCore float64, err error) {
	began := time.Now()
	spans0, cpu0, err0 := t.counters()
	time.Sleep(while)
	spans1, cpu1, err1 := t.counters()
	return (spans1 - spans0) / time.Since(began).Seconds(), (spans1 - spans0) / (cpu1 - cpu0), errors.Join(err0, err1)
}

func (t *tier) counters() (spans, cpuSeconds float64, err error) {
	for _, host := range hosts {
		info, err := os.Stat(t.path(host))
		if err != nil {
			return 0, 0, err
		}
		spans += float64(info.Size() / 8)
	}
	for _, cmd := range append(t.backends[:], t.upstream) {
		if cmd.ProcessState != nil {
			continue
		}
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", cmd.Process.Pid))
		if err != nil {
			return 0, 0, err
		}
		var user, system float64 // in hundredths of a second
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')'):]))
		if _, err := fmt.Sscan(fields[12]+" "+fields[13], &user, &system); err != nil {
			return 0, 0, err
		}
		cpuSeconds += (user + system) / 100
	}
	return spans, cpuSeconds, nil
}

// finish stops the source, lets its exports end, and looks for each span's ID at the backends.
func (t *tier) finish() (lost, repeated int, err error) {
	if err := errors.Join(t.upstream.Process.Signal(syscall.SIGTERM), t.upstream.Wait()); err != nil {
		return 0, 0, fmt.Errorf("stopping the upstream collector: %w", err)
	}
	return t.audit()
}

func (t *tier) audit() (lost, repeated int, err error) {
	sent, err := os.ReadFile(t.path("sent"))
	if err != nil {
		return 0, 0, err
	}
	seen := make([]bool, binary.BigEndian.Uint64(sent))
	lost = len(seen)
	for _, host := range hosts {
		ids, err := os.ReadFile(t.path(host))
		if err != nil {
			return 0, 0, err
		}
		for id := range slices.Chunk(ids, 8) {
			switch i := binary.BigEndian.Uint64(id) - 1; {
			case i >= uint64(len(seen)):
				return 0, 0, fmt.Errorf("%s stored span %x, which was never sent", host, id)
			case seen[i]:
				repeated++
			default:
				seen[i] = true
				lost--
			}
		}
	}
	return lost, repeated, nil
}
