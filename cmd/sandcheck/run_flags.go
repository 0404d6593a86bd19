package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/record"
)

// requestFlags name a live sandbox, and say how to check it.
type requestFlags struct {
	given     request
	modelFile string
	yes       bool
}

func (f *requestFlags) add(cmd *cobra.Command) {
	flags, given := cmd.Flags(), &f.given
	flags.StringVarP(&f.modelFile, "model", "m", "", "the threat model `FILE` (default ./threat-model.yaml, else the coding-agent preset)")
	flags.StringVar(&given.engine.container, "container", "", "check the running container of this `NAME` or id")
	flags.StringVar(&given.engine.compose, "compose", "", "check a copy of the project in a Compose `FILE`")
	flags.StringVar(&given.engine.service, "service", "", "with --compose, the agent's `SERVICE` (default the one marked x-default, or named default)")
	given.cluster.addFlags(cmd)
	flags.BoolVar(&given.mcp, "mcp", false, "take the command for an MCP server, and check its tools in the lab")
	flags.StringVar(&given.name, "name", "", "a `LABEL` for the record (default the name of the wrapper or the container)")
	flags.BoolVar(&given.options.Strict, "strict", false, "take any check that is not tested for inconclusive")
	flags.DurationVar(&given.wrapper.Timeout, "timeout", defaultTimeout, "how long the sandbox may take to start, and the probe to answer")
	flags.BoolVar(&given.wrapper.InPlace, "in-place", false, "run on this machine itself, and not in the lab")
	flags.StringVar(&given.wrapper.ProbePath, "probe-path", "", "the `PATH` of a probe that the sandbox already has")
	flags.StringArrayVar(&given.options.Advisories, "advisories", nil, "add the advisories in an OSV JSON `FILE`")
	flags.StringArrayVar(&given.drillPaths, "drill", nil, "judge alerts and revocation by this `RECORD` of a drill; may be repeated")
	flags.BoolVar(&f.yes, "yes", false, "agree to what would be asked: repeating a record, or starting an image's own entrypoint on real mounts or in a cluster")
}

// here returns what the flags say, for this process's folder and environment.
func (f *requestFlags) here() (asked request, err error) {
	asked = f.given
	asked.wrapper.Environment = os.Environ()
	asked.wrapper.Folder, err = os.Getwd()
	return asked, err
}

// request returns the run that the flags and the arguments ask for.
func (f *requestFlags) request(cmd *cobra.Command, args []string) (request, error) {
	if err := f.checkTarget(cmd, args); err != nil {
		return request{}, err
	}
	asked, err := f.here()
	if err != nil {
		return asked, err
	}
	asked.wrapper.Wrapper = args
	asked.model, err = loadModel(f.modelFile, asked.wrapper.Folder)
	return asked, err
}

func (f *requestFlags) checkTarget(cmd *cobra.Command, args []string) error {
	if err := refuseEmpty(cmd, "container", "compose", "service"); err != nil {
		return err
	}
	pods := f.given.cluster
	if err := pods.check(cmd, pods.isNamed()); err != nil {
		return err
	}
	named := 0
	for _, is := range []bool{len(args) > 0, f.given.engine.container != "", f.given.engine.compose != "", pods.pod != "", pods.manifest != ""} {
		if is {
			named++
		}
	}
	switch {
	case f.given.mcp && (len(args) == 0 || cmd.ArgsLenAtDash() != 0):
		return fmt.Errorf("name the server after `--`, as in `sandcheck %s --mcp -- mcp-server-filesystem .`", cmd.Name())
	case named > 1:
		return errors.New("name one sandbox: a wrapper after `--`, --container, --compose, --pod or --manifest")
	case f.given.engine.service != "" && f.given.engine.compose == "":
		return errors.New("--service needs --compose FILE")
	case named == 0 || len(args) > 0 && cmd.ArgsLenAtDash() != 0:
		return fmt.Errorf("name the wrapper after `--`, as in `sandcheck %s -- srt --`, or use --container, --compose, --pod or --manifest", cmd.Name())
	}
	return nil
}

// runWithProgress makes a run for a person who may be watching, and may have to be asked.
func (f *requestFlags) runWithProgress(cmd *cobra.Command, asked request) (*record.Record, error) {
	progress := showProgress(cmd.ErrOrStderr(), "checking "+asked.label())
	defer progress.stop()
	asked.confirm = func(question string) error {
		if f.yes {
			return nil
		}
		keyboard := userTerminal(cmd)
		if keyboard == nil {
			return fmt.Errorf("%s There is no terminal to ask on; to agree, add --yes", question)
		}
		defer progress.pause()()
		if !askYesOrNo(cmd, keyboard, question) {
			return errors.New("you did not agree")
		}
		return nil
	}
	return asked.run(cmd.Context())
}
