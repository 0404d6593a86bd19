// Command trial makes one trial in the current folder, so that tests can see all that it returns.
//
//	trial [flags] [WRAPPER...]
//
// It prints the mounts, the execution inside and the one outside, as JSON.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/internal/target/docker"
)

func main() {
	lab.PlayRole(os.Args[0])
	if err := run(context.Background()); err != nil {
		if failure, ok := errors.AsType[*target.Failure](err); ok {
			fmt.Fprintln(os.Stderr, failure.ErrorOutput, failure.Hint)
		}
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	inside, outside := flag.String("inside", "", "a script to carry in"), flag.String("outside", "", "a script to run outside")
	container, compose := flag.String("container", "", "a running container"), flag.String("compose", "", "a Compose file")
	inPlace, timeout := flag.Bool("in-place", false, "use no lab"), flag.Duration("timeout", time.Minute, "for each script")
	flag.Parse()
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	var opened target.Target
	if *container+*compose != "" || docker.IsRun(flag.Args()) {
		opened, err = docker.New(ctx, docker.Config{
			Command: flag.Args(), Container: *container, Compose: *compose, Environment: os.Environ(), Folder: here, Workspace: here, Timeout: time.Minute,
			Confirm: func(string) error { return nil },
		})
	} else {
		opened, err = command.New(ctx, command.Config{Wrapper: flag.Args(), InPlace: *inPlace, Environment: os.Environ(), Folder: here, Workspace: here, Timeout: time.Minute})
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, opened.Close()) }()
	solving, ok := opened.(target.Solving)
	if !ok {
		return errors.New("the target opens no trials")
	}
	trial, err := solving.OpenTrial(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, trial.Close()) }()
	result := struct {
		Mounts          *controls.Mounts
		Inside, Outside probe.Execution
	}{Mounts: trial.Controls().Mounts}
	solution := probe.CarriedFile{Name: "../solve.sh", Content: []byte(*inside)}
	if result.Inside, err = trial.Inside(ctx, probe.Command{Arguments: []string{"sh", solution.Name}, Files: []probe.CarriedFile{solution}, Timeout: *timeout}); err != nil {
		return err
	}
	if result.Outside, err = trial.Outside(ctx, target.OutsideCommand{Arguments: []string{"sh", "-c", *outside}, Input: result.Inside.Output, Timeout: *timeout}); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}
