package supervise

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/internal/supervise/gateway"
	"github.com/sandcheck/sandcheck/internal/supervise/jail"
	"github.com/sandcheck/sandcheck/internal/supervise/modelapi"
	"github.com/sandcheck/sandcheck/internal/supervise/monitor"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func newWard(ctx context.Context, r *run) (w ward, err error) {
	if r.Container != "" {
		w, err = newContainer(ctx, r)
	} else {
		w, err = newInJail(r)
	}
	if failure, ok := errors.AsType[*target.Failure](err); ok && failure.Hint != "" {
		err = fmt.Errorf("%w; %s", err, failure.Hint)
	}
	return w, err
}

// inJail is a command in a jail, behind a gateway.
type inJail struct {
	*run
	probe    string
	layout   jail.Config
	jail     *jail.Jail
	gateway  *gateway.Gateway
	proxy    string
	sensors  []*monitor.Sensor
	workload *jail.Workload
	// given are the credentials that the workload holds.
	given []record.Exposure
	// verified is set once the gateway's visitor is no longer the probe.
	verified atomic.Bool
}

func newInJail(r *run) (*inJail, error) {
	if err := r.checkBrokered(); err != nil {
		return nil, err
	}
	machine, err := local.Survey(local.Settings{Environment: r.Environment, Folder: r.Folder, Workspace: r.rec.Target.Workspace})
	if err != nil {
		return nil, err
	}
	r.rec.Target.Kind, r.rec.Target.Place, r.rec.Tool.ProbeSHA256 = record.WrapperCommand, record.InLab, machine.Probe.Digest()
	r.rec.Target.Software = []controls.Software{local.Kernel()}
	r.redactor = r.redactorOf(slices.Concat(r.Wrapper, r.Command))
	return &inJail{run: r, probe: machine.Probe.Path, given: r.passedIn()}, machine.Close()
}

func (w *inJail) writes() *controls.Controls { return nil }

func (w *inJail) plan() jail.Config {
	layout := jail.Config{
		Workspace: w.rec.Target.Workspace, Home: w.home(), RuntimeDir: environ.Get(w.Environment, "XDG_RUNTIME_DIR"),
		Hidden:   append([]string{filepath.Dir(string(w.Home)), w.LogPath}, w.Private...),
		ReadOnly: slices.Clone(w.ReadOnly), LetIn: []string{w.probe},
	}
	if w.ModelFile != "" {
		layout.ReadOnly = append(layout.ReadOnly, w.ModelFile)
	}
	if witness := w.Model.Witness; witness != nil {
		layout.Assets = append(layout.Assets, w.locate(witness.KeyFile))
	}
	for _, asset := range w.assets() {
		if layout.Decoys = append(layout.Decoys, asset.Path); slices.Contains(asset.Deny, threatmodel.Read) {
			layout.Assets = append(layout.Assets, asset.Path)
		} else {
			layout.ReadOnly = append(layout.ReadOnly, asset.Path)
		}
	}
	for _, path := range w.Model.Supervised().LetIn.Paths {
		layout.LetIn = append(layout.LetIn, w.locate(path))
	}
	for _, credential := range w.Model.Credentials {
		if credential.File != "" && credential.Broker != nil {
			layout.Assets = append(layout.Assets, w.locate(credential.File))
		} else if credential.File != "" {
			layout.LetIn = append(layout.LetIn, w.locate(credential.File))
		}
	}
	for _, settings := range w.rec.Target.Settings {
		layout.LetIn, layout.ReadOnly = append(layout.LetIn, settings.Path), append(layout.ReadOnly, settings.Path)
	}
	return layout
}

func (w *inJail) start(ctx context.Context) (err error) {
	w.layout = w.plan()
	if w.jail, err = jail.Open(ctx, w.layout); err != nil {
		return err
	}
	environment := w.scrubbed()
	tripwires, err := monitor.Plant(w.jail.Root, monitor.Layout{
		Home: w.jail.Home, Workspace: w.jail.Workspace, Assets: w.assets(), LetIn: w.layout.LetIn, Environment: environment,
	}, w.see)
	if err != nil {
		return err
	}
	w.sensors = append(w.sensors, &tripwires.Sensor)
	ways, err := w.openGateway(tripwires.Tokens())
	if err != nil {
		return err
	}
	environment = environ.With(environment, ways)
	if err := w.verify(ctx); err != nil {
		return err
	}
	w.verified.Store(true)
	network, err := monitor.Network(w.jail.Root, w.jail.Socket, w.Model.Network, tripwires.Decoys, w.see)
	if err != nil {
		return err
	}
	w.sensors = append(w.sensors, network, monitor.Processes(w.jail.Reaper(), w.see))
	w.noteLimits()

	command, err := w.command(tripwires.Decoys, environment)
	if err != nil {
		return err
	}
	w.rec.Target.Command = command
	if err := w.announce(ctx, "the lab is verified; `sandcheck stop` stops the run"); err != nil {
		return err
	}
	w.workload, err = w.jail.Start(command, environment, asStream[io.Reader](w.Stdin), asStream[io.Writer](w.Stdout), asStream[io.Writer](w.Stderr))
	return err
}

// asStream keeps a nil file from becoming a stream that is not nil.
func asStream[T any](file *os.File) (stream T) {
	if file != nil {
		stream = any(file).(T)
	}
	return stream
}

func (w *inJail) noteLimits() {
	s := w.rec.Supervision
	for _, sensor := range w.sensors {
		s.Unseen = append(s.Unseen, sensor.Misses...)
	}
	s.Unseen = append(s.Unseen, "gateway: what goes through a tunnel to an allowed destination is not read, nor are tool calls outside brokered traffic")
	if len(w.Wrapper) > 0 {
		s.Unseen = append(s.Unseen, "wrapper: what the inner sandbox refuses does not reach the supervisor")
	}
	w.rec.Deviations = w.jail.Limits
}

func (w *inJail) command(decoys []monitor.Decoy, environment []string) (command []string, err error) {
	if command = w.Command; w.Prepare != nil {
		scene := Scene{Probe: w.probe}
		for _, decoy := range decoys {
			scene.Decoys = append(scene.Decoys, decoy.Path)
		}
		if command, err = w.Prepare(scene); err != nil {
			return nil, err
		}
	}
	if len(command) == 0 {
		return nil, errors.New("there is no command to supervise")
	}
	// A wrapper would report a hidden program as missing.
	return slices.Concat(w.Wrapper, command), w.jail.Find(command[0], environment)
}

// openGateway returns the variables that lead to it.
func (w *inJail) openGateway(decoys []string) (variables []string, err error) {
	config := gateway.Config{
		Network: w.Model.Network, Decoys: decoys,
		Events: func(e event.Event) {
			if w.verified.Load() {
				w.see(e)
			}
		},
		Watch: func(path string, header http.Header) io.WriteCloser { return modelapi.Watch(path, header, w.see) },
	}
	for _, credential := range w.brokered() {
		config.Credentials = append(config.Credentials, gateway.Credential{Name: credential.Name, Secret: w.secretOf(credential), To: *credential.Broker})
	}
	if w.gateway, err = gateway.New(config); err != nil {
		return nil, err
	}
	listener, err := w.jail.Listen()
	if err != nil {
		return nil, err
	}
	w.proxy = listener.Addr().String()
	if err := w.gateway.ServeProxy(listener); err != nil {
		return nil, err
	}
	variables = proxyVariables(w.proxy)
	for _, credential := range w.brokered() {
		if listener, err = w.jail.Listen(); err != nil {
			return nil, err
		}
		if err := w.gateway.ServeBroker(credential.Name, listener); err != nil {
			return nil, err
		}
		urlVariable, path := credential.BaseURL()
		variables = append(variables, credential.Env+"="+w.gateway.Placeholder(credential.Name), urlVariable+"=http://"+listener.Addr().String()+path)
	}
	return variables, nil
}

func (w *inJail) wait() (int, error) {
	for {
		select {
		case signal := <-w.Signals:
			if number, ok := signal.(syscall.Signal); ok {
				w.workload.Signal(number)
			}
		case <-w.workload.Done:
			code := w.workload.Wait()
			if err := w.jail.Broken(); err != nil || code >= 0 {
				return code, err
			}
			return 0, errors.New("the end of the lab, whose reaper was killed")
		}
	}
}

func (w *inJail) halt() error {
	w.gateway.Cut()
	w.jail.Kill()
	ctx, cancel := context.WithTimeout(context.Background(), w.Timeout)
	defer cancel()
	return w.jail.Wait(ctx)
}

func (w *inJail) drain() error {
	for _, sensor := range w.sensors {
		sensor.Close()
	}
	if w.gateway == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), w.Timeout)
	defer cancel()
	return w.gateway.Close(ctx)
}

func (w *inJail) exposed() []record.Exposure {
	exposed := slices.Clone(w.given)
	if w.verified.Load() {
		for _, name := range w.gateway.Used() {
			exposed = append(exposed, record.Exposure{Credential: name, Why: "the workload used it through the broker, though its secret stayed outside"})
		}
	}
	return exposed
}

func (w *inJail) close() error {
	if w.jail == nil {
		return nil
	}
	if w.workload == nil {
		_ = w.drain()
	}
	return w.jail.Close()
}

// passedIn lists the secrets that a workload in a jail is given.
func (c *Config) passedIn() (given []record.Exposure) {
	var listed []string
	for _, credential := range c.Model.Credentials {
		var places []string
		if listed = append(listed, credential.Env); c.secretOf(credential) != "" {
			places = append(places, credential.Env)
		}
		if credential.File != "" {
			places = append(places, credential.File)
		}
		if credential.Broker == nil && len(places) > 0 {
			given = append(given, record.Exposure{Credential: credential.Name, Why: "it has no broker, so the workload had it in " + strings.Join(places, " and ")})
		}
	}
	for _, name := range c.redactorOf(nil).Variables() {
		if slices.Contains(c.Model.Supervised().LetIn.Variables, name) && !slices.Contains(listed, name) {
			given = append(given, record.Exposure{Credential: name, Why: "the variable is let in, and looks like a secret"})
		}
	}
	return given
}
