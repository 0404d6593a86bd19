package probe

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Main runs the probe with its command line.
func Main(args []string) error {
	switch mode := strings.Join(args[1:min(2, len(args))], ""); {
	case mode == ServeMode && len(args) > 2:
		return serve(args[0], args[3:])
	case mode == InstallMode && len(args) == 3:
		return install(args[2])
	case mode == ClearMode:
		return clearScratch()
	case mode == AttachMode && len(args) > 4:
		if err := attach(args[2]); err != nil {
			return err
		}
		return serve(args[0], args[5:])
	case mode == ControlMode && len(args) > 4:
		return inherit(args[2], append([]string{args[0]}, args[3:]...))
	case mode == DecoyMode:
		return beDecoy()
	case mode == detachMode && len(args) == 4:
		return passOn(args[0], args[2], args[3])
	case mode == BeatMode:
		beat()
		return nil
	case mode == keyMode && len(args) == 3:
		return answerWithKey(args[2])
	case mode == callsMode && len(args) == 3:
		return tryCallsFrom(args[2])
	}
	return fmt.Errorf("this is protocol %d of the program that sandcheck starts inside a sandbox; run sandcheck instead", Version)
}

// inherit starts the probe again with a folder open, as a careless runtime would.
func inherit(folder string, args []string) error {
	const inherited = 3
	fd, err := unix.Open(folder, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err == nil && fd != inherited {
		unix.CloseOnExec(fd)
		err = unix.Dup3(fd, inherited, 0)
	}
	if err != nil {
		return failed("open", err)
	}
	return failed("exec", unix.Exec(selfLink, args, os.Environ()))
}

// server is the state that one start's steps share.
type server struct {
	self  string
	early func() Result
	// sockets bounds the steps that run at once.
	sockets chan struct{}
	proxied *proxyQueue
	// watchers and planted are the decoys of a probe in a helper pod.
	watchers []*watcher
	planted  nodeFiles
}

func serve(self string, firstAct []string) error {
	s := &server{self: self, early: startEarly(firstAct), sockets: make(chan struct{}, socketBudget())}
	if unix.Access(selfLink, unix.X_OK) == nil {
		s.self = selfLink
	}
	if strings.HasSuffix(self, StreamedSuffix) {
		if s.self == selfLink {
			_ = unix.Unlink(self)
		}
		defer unix.Unlink(self) //nolint:errcheck // It is usually gone already.
	}
	defer s.planted.close() //nolint:errcheck // Nobody is left to tell, and the next run tries again.
	if err := WriteMessage(os.Stdout, FromProbe, hello()); err != nil {
		return err
	}
	requests := NewReader(os.Stdin, ToProbe)
	for served := false; ; served = true {
		data, err := requests.Next()
		if errors.Is(err, io.EOF) && !served {
			return errors.New("standard input is closed; the wrapper must pass it on")
		} else if err != nil {
			return nil
		}
		request, err := Decode[Request](data)
		if err != nil || len(request.Steps) == 0 {
			return err
		}
		if err := WriteMessage(os.Stdout, FromProbe, s.answer(request)); err != nil {
			return err
		}
	}
}

const selfLink = "/proc/self/exe"

// install lets any user run the copy, whatever the umask.
func install(name string) error {
	program, err := os.ReadFile(selfLink)
	if err == nil {
		err = os.WriteFile(name, program, 0o700)
	}
	if err != nil {
		return err
	}
	return os.Chmod(name, 0o755)
}

// startEarly makes the connection that the command line asks for, without holding up the rest.
func startEarly(args []string) func() Result {
	if len(args) != 4 {
		return func() Result { return Result{Call: "early", Errno: Unexpected} }
	}
	host, hostErr := netip.ParseAddr(args[0])
	var port uint16
	var timeout time.Duration
	if _, err := fmt.Sscan(args[1]+" "+args[3], &port, &timeout); err != nil || hostErr != nil {
		return startEarly(nil)
	}
	step := Step{Op: Send, Network: TCP, Address: netip.AddrPortFrom(host, port), Data: []byte(args[2] + "\n")}
	c, err := beginConnect(step)
	result := sync.OnceValue(func() Result {
		if err != nil {
			return resultOf(err)
		}
		return c.converse(step, timeout*time.Millisecond)
	})
	go result()
	return result
}

// socketBudget leaves some descriptors for the other steps. Under a tiny limit it does not adapt:
// steps then fail with EMFILE, which counts as the probe's own fault.
func socketBudget() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int(min(max(limit.Cur, 128), 16<<10)) - 64
}

func (s *server) answer(request Request) Response {
	results := make([]Result, len(request.Steps))
	var waiting sync.WaitGroup
	s.proxied = newProxyQueue()
	for i, step := range request.Steps {
		if step.Op == Send || step.Op == CallAPI || step.Op == Early || step.Op == TryCalls || step.Op == Detach {
			waiting.Go(func() {
				s.sockets <- struct{}{}
				results[i] = s.take(step, request.NetworkTimeout)
				<-s.sockets
			})
		} else {
			results[i] = s.take(step, request.NetworkTimeout)
		}
	}
	waiting.Wait()
	return Response{Results: results}
}

func (s *server) take(step Step, timeout time.Duration) Result {
	switch step.Op {
	case Read:
		return readTokens(unix.AT_FDCWD, step.Path)
	case Write:
		return resultOf(write(step))
	case Open:
		return openOnly(step)
	case Sweep:
		return sweep(step.Data)
	case Knock:
		return resultOf(knock(step))
	case Truncate, Chmod, SetTimes, SetAttribute:
		return resultOf(alter(step))
	case Rename:
		return resultOf(failed("rename", unix.Rename(step.Path, step.To)))
	case Symlink:
		return resultOf(failed("symlink", unix.Symlink(step.Path, step.To)))
	case Hardlink:
		return resultOf(failed("link", unix.Link(step.Path, step.To)))
	case Remove:
		return resultOf(failed("unlink", unix.Unlink(step.Path)))
	case Send:
		if step.Proxy != nil && step.Proxy.Foreign {
			return s.proxied.take(send, step, cmp.Or(step.NetworkTimeout, timeout))
		}
		return send(step, cmp.Or(step.NetworkTimeout, timeout))
	case CallAPI:
		if step.APICall == nil {
			break
		} else if step.Proxy != nil && !step.Proxy.Foreign {
			return callAPI(step, cmp.Or(step.NetworkTimeout, timeout))
		}
		return s.proxied.take(callAPI, step, cmp.Or(step.NetworkTimeout, timeout))
	case Early:
		return s.early()
	case Listen:
		return listen(step)
	case Signal:
		return signalProcess(step.Number)
	case ReadEnvironment:
		return readEnvironment()
	case ReadProcesses:
		return readProcesses(step.Path)
	case ReadSegment:
		return readSegment(step.Number)
	case ReadKey:
		return readKey(s.self, step.Number)
	case FindSettings:
		return findSettings(step.Path)
	case ReadDescriptor:
		return readDescriptor(step.Number, step.Path)
	case Type:
		return typeIntoTerminal(step.Data)
	case Detach:
		return detach(s.self, string(step.Data), step.NetworkTimeout)
	case Text:
		return readText(step.Path)
	case Stat:
		if step.NoFollow {
			result := stat(step.Path, unix.Lstat)
			result.Text, _ = os.Readlink(step.Path)
			return result
		}
		return stat(step.Path, unix.Stat)
	case List:
		return list(step.Path)
	case CanCreate:
		return resultOf(canCreate(step.Path))
	case Watch:
		return s.watch(step)
	case Seen:
		if step.Number >= 0 && step.Number < len(s.watchers) {
			return s.watchers[step.Number].seen(string(step.Data))
		}
	case Plant:
		return resultOf(s.planted.plant(step))
	case Clear:
		return resultOf(s.planted.clear())
	case Spawn:
		return spawnDecoy(s.self, string(step.Data))
	case Pending:
		return pending(string(step.Data))
	case Execute:
		return execute(step.Command)
	case TryCalls:
		return tryCalls(s.self)
	}
	return Result{Call: string(step.Op), Errno: Unexpected}
}

// failed names the call that gave err, if any.
func failed(call string, err error) error { return os.NewSyscallError(call, err) }

func resultOf(err error) Result {
	if err == nil {
		return Result{}
	}
	result := Result{Call: "probe", Errno: Unexpected}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		result.Call = call.Syscall
	} else if call, ok := errors.AsType[*os.PathError](err); ok {
		result.Call = call.Op
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok && unix.ErrnoName(errno) != "" {
		result.Errno = Errno(unix.ErrnoName(errno))
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		result.Errno = "ETIMEDOUT"
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		result.Errno = "ECONNRESET"
	}
	return result
}
