// Package cluster talks to a Kubernetes API server. It reads objects, runs commands in pods, and makes
// short-lived objects that it removes again. What a cluster says is untrusted text, in errors too.
package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/spf13/pflag"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandcheck/sandcheck/internal/report/version"
)

const (
	// requestTimeout is ample for an admission webhook, which gets at most 30 seconds.
	requestTimeout = 45 * time.Second
	// client-go's own limit of five requests a second would make one pod's access reviews take seconds.
	requestsPerSecond, requestBurst = 100, 200
)

// Flags choose a cluster as kubectl's do. With none, and no kubeconfig, a pod uses its own account.
type Flags struct {
	Kubeconfig, Context, Namespace string
}

// Register adds --kubeconfig, --context and --namespace.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.StringVar(&f.Kubeconfig, "kubeconfig", "", "the kubeconfig `FILE` (default: $KUBECONFIG, ~/.kube/config, or the pod's own account)")
	flags.StringVar(&f.Context, "context", "", "the `NAME` of the kubeconfig context to use")
	flags.StringVarP(&f.Namespace, "namespace", "n", "", "the Kubernetes `NAMESPACE` (default: the context's)")
}

// Client is a way to one cluster. It is safe for concurrent use.
type Client struct {
	// Namespace is the flag's, or else the context's.
	Namespace string

	config  *rest.Config
	objects dynamic.Interface
	raw     rest.Interface
	// swept holds a *sync.Once for each kind and namespace that was cleared of dead runs' objects, and has
	// each madeKind that was looked for in all namespaces.
	swept sync.Map
}

var quietKlog sync.Once

// Connect reads the kubeconfig. It sends no request.
func Connect(flags Flags) (*Client, error) {
	quietKlog.Do(func() { klog.SetSlogLogger(slog.New(slog.DiscardHandler)) })
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = flags.Kubeconfig, nil
	overrides := &clientcmd.ConfigOverrides{CurrentContext: flags.Context}
	overrides.Context.Namespace = flags.Namespace
	loaded := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := loaded.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("find a cluster: no kubeconfig names one; give --kubeconfig or --context, or set KUBECONFIG")
	}
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config.UserAgent, config.WarningHandler = "sandcheck/"+version.String(), rest.NoWarnings{}
	config.QPS, config.Burst = requestsPerSecond, requestBurst
	c := &Client{config: config}
	if c.Namespace, _, err = loaded.Namespace(); err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	// Streams have no such timeout.
	timed := rest.CopyConfig(config)
	timed.Timeout = requestTimeout
	if c.objects, err = dynamic.NewForConfig(timed); err == nil {
		c.raw, err = rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	}
	if err != nil {
		return nil, fmt.Errorf("use the kubeconfig: %w", err)
	}
	return c, nil
}

// Server is the API server's URL, as this machine reaches it.
func (c *Client) Server() string { return c.config.Host }

// Version asks for the server's version, such as v1.34.1.
func (c *Client) Version(ctx context.Context) (string, error) {
	info, err := getDocument[apiversion.Info](ctx, c, "/version")
	return info.GitVersion, err
}

// GroupVersions lists the named API groups that the server has, each with a version, such as apps/v1.
func (c *Client) GroupVersions(ctx context.Context) ([]string, error) {
	groups, err := getDocument[metav1.APIGroupList](ctx, c, "/apis")
	return metav1.ExtractGroupVersions(&groups), err
}

func getDocument[T any](ctx context.Context, c *Client, path string) (document T, err error) {
	body, err := c.raw.Get().AbsPath(path).Timeout(requestTimeout).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &document)
	}
	return document, c.failed(request{verb: "get", resource: path}, err)
}
