package cluster

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"
)

// Command is a program to run in a container. A stream may be nil, but not all three.
type Command struct {
	Container      string
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// ExitCode returns the code of a command that ran and failed, from the error of Exec.
func ExitCode(err error) (code int, ok bool) {
	exit, ok := errors.AsType[exec.CodeExitError](err)
	return exit.Code, ok
}

func (c *Client) below(pod *corev1.Pod, subresource, container string) *rest.Request {
	return c.raw.Get().AbsPath("/api/v1").Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource(subresource).Param("container", container)
}

// Exec runs a command in a pod until it ends or ctx does. The end of ctx closes the streams, but kills
// nothing. A connection that breaks may look like success, so only the output tells that the work was done.
func (c *Client) Exec(ctx context.Context, pod *corev1.Pod, command Command) error {
	target := c.below(pod, "exec", command.Container).
		Param("stdin", strconv.FormatBool(command.Stdin != nil)).
		Param("stdout", strconv.FormatBool(command.Stdout != nil)).
		Param("stderr", strconv.FormatBool(command.Stderr != nil))
	for _, arg := range command.Args {
		target.Param("command", arg)
	}
	executor, err := c.executor(target)
	if err == nil {
		err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: command.Stdin, Stdout: command.Stdout, Stderr: command.Stderr})
	}
	return c.failed(request{"create", "pods/exec", pod.Namespace, pod.Name}, err)
}

// executor speaks WebSocket, or SPDY to a server that refuses that, as kubectl does.
func (c *Client) executor(target *rest.Request) (remotecommand.Executor, error) {
	if err := target.Error(); err != nil {
		return nil, err
	}
	websocket, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, target.URL().String())
	if err != nil {
		return nil, err
	}
	spdy, err := remotecommand.NewSPDYExecutor(c.config, http.MethodPost, target.URL())
	if err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(websocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
}

// Log opens what a container has written so far. The node keeps only the end of a long log.
func (c *Client) Log(ctx context.Context, pod *corev1.Pod, container string) (io.ReadCloser, error) {
	log, err := c.below(pod, "log", container).Stream(ctx)
	return log, c.failed(request{"get", "pods/log", pod.Namespace, pod.Name}, err)
}
