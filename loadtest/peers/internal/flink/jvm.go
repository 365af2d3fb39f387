// Package flink runs a workload on Apache Flink, in a JVM that stays warm from
// one job to the next.
//
// It owns the Java job, its build, and the proof that a job's records all
// arrived and crossed TCP. It leaves Flink's settings and the statistics to its
// caller. Only Start needs Java and Maven.
package flink

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/harness"
)

const (
	// jobGrace is what a job may take beyond its length, to start and to drain.
	jobGrace  = 2 * time.Minute
	exitGrace = 5 * time.Second
)

//go:embed java
var sources embed.FS

// jvmFlags pick the collector with the best throughput, and spare it from
// growing the heap during a measurement.
var jvmFlags = []string{"-XX:+UseParallelGC", "-Xms2g", "-Xmx2g", "-XX:+AlwaysPreTouch", "-XX:MaxDirectMemorySize=8g"}

// crowdedFlags let the JIT compiler get its work done beside hundreds of busy
// threads, by lowering their priority.
var crowdedFlags = []string{"-XX:+DisplayVMOutputToStderr", "-XX:ThreadPriorityPolicy=1", "-XX:JavaPriority5_To_OSPriority=19"}

// A JVM runs one job at a time.
type JVM struct {
	conn *harness.Conn
	cmd  *exec.Cmd
	stop context.CancelFunc
	dir  string
}

// Tools returns the programs that Start runs: those of JAVA_HOME if it is set.
func Tools() []string { return []string{"mvn", jdkTool("javac"), jdkTool("java")} }

func jdkTool(name string) string {
	if home := os.Getenv("JAVA_HOME"); home != "" {
		return filepath.Join(home, "bin", name)
	}
	return name
}

// Start has Maven fetch Flink, compiles the job, and starts a JVM that ends
// with ctx. A crowded one is for jobs with far more subtasks than there are
// cores. The caller must call Close.
func Start(ctx context.Context, crowded bool) (*JVM, error) {
	dir, err := os.MkdirTemp("", "shuffled-flink-")
	if err != nil {
		return nil, err
	}
	j := &JVM{dir: dir}
	ctx, j.stop = context.WithCancel(ctx)
	flags := jvmFlags
	if crowded {
		flags = slices.Concat(flags, crowdedFlags)
	}
	if err := j.start(ctx, flags); err != nil {
		j.Close()
		return nil, fmt.Errorf("flink: %w", err)
	}
	return j, nil
}

func (j *JVM) start(ctx context.Context, flags []string) error {
	classpath, err := build(ctx, j.dir)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, jdkTool("java"),
		slices.Concat(flags, []string{"-Djava.io.tmpdir=" + j.dir, "-cp", classpath, "Main"})...)
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	cmd.Stderr, cmd.Cancel, cmd.WaitDelay = os.Stderr, stdin.Close, exitGrace
	if err := cmd.Start(); err != nil {
		return err
	}
	j.cmd, j.conn = cmd, harness.NewConn(stdout, stdin)
	return nil
}

// build compiles the job in dir, and returns its class path.
func build(ctx context.Context, dir string) (string, error) {
	java, err := fs.Sub(sources, "java")
	if err != nil {
		return "", err
	}
	if err := os.CopyFS(dir, java); err != nil {
		return "", err
	}
	run := func(name string, args ...string) error {
		cmd := exec.CommandContext(ctx, name, args...)
		cmd.Dir, cmd.WaitDelay = dir, exitGrace
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", name, err, bytes.TrimSpace(out))
		}
		return nil
	}
	if err := run("mvn", "--batch-mode", "--quiet", "-Dmdep.outputFile=classpath",
		"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"); err != nil {
		return "", err
	}
	jars, err := os.ReadFile(filepath.Join(dir, "classpath"))
	if err != nil {
		return "", err
	}
	classpath := dir + string(os.PathListSeparator) + string(jars)
	return classpath, run(jdkTool("javac"), "-cp", classpath, "Main.java")
}

// Close ends the JVM and removes its files.
func (j *JVM) Close() {
	j.stop()
	if j.cmd != nil {
		_ = j.cmd.Wait() // a failure has been reported by Run
	}
	_ = os.RemoveAll(j.dir) // it is in the temporary folder
}

// Run runs a job to its end. It fails unless every record arrived once and in
// order, and TCP carried its share.
func (j *JVM) Run(job Job) (*Outcome, error) {
	stuck := time.AfterFunc(job.End+jobGrace, j.stop)
	defer stuck.Stop()
	before, err := loopbackBytes()
	if err != nil {
		return nil, err
	}
	var o Outcome
	if err := j.conn.Send("job", job); err != nil {
		return nil, fmt.Errorf("flink: %w", err)
	}
	if err := j.conn.Expect("outcome", &o); err != nil {
		return nil, fmt.Errorf("flink: %w", err)
	}
	after, err := loopbackBytes()
	if err != nil {
		return nil, err
	}
	o.LoopbackBytes = after - before
	return &o, o.verify(job)
}
