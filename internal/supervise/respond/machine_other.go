//go:build !linux

package respond

import (
	"errors"
	"os/exec"
)

func surveyMachine(Config) (machine, error) {
	return machine{}, errors.New("supervision needs Linux")
}

func ownSession(*exec.Cmd) {}
