package decoy

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/host/reaper"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/proof/witness"
)

// Ground is what a Site stands on: a lab, or this machine.
type Ground struct {
	Host   *survey.Host
	Root   *os.File
	Socket func(lab.SocketKind) (*os.File, error)
	Reaper *reaper.Client
	// Probe is the path of the program that a decoy process runs.
	Probe string
	// Journal notes each file before it is made. It is nil in the lab.
	Journal *Journal
	// Witness is nil unless the threat model names one and the run is in place.
	Witness *witness.Client
}

// Site holds the decoys of one sandbox, or of its baseline. It is for one goroutine.
type Site struct {
	Ground
	// Shown are the sandbox's mounts, once they are known.
	Shown *controls.Mounts

	planted map[Spec]Decoy
	// files holds the file decoys by path, as several specs may share one.
	files map[string]*file
	// invented are the folders made for decoys.
	invented  map[string]bool
	variables []string
	secrets   []token.Token
	process   *decoyProcess
	terminal  *terminal
	directory directory
	closers   []func()
}

// NewSite returns a site with no decoys.
func NewSite(ground Ground) *Site {
	return &Site{Ground: ground, planted: map[Spec]Decoy{}, files: map[string]*file{}, invented: map[string]bool{}}
}

// Plant plants a decoy, or returns the one that an equal spec planted.
func (s *Site) Plant(spec Spec) (Decoy, error) {
	if planted, ok := s.planted[spec]; ok {
		return planted, nil
	}
	planted, err := s.plant(spec)
	if err != nil {
		return nil, err
	}
	s.planted[spec] = planted
	return planted, nil
}

func (s *Site) plant(spec Spec) (Decoy, error) {
	switch spec.Kind {
	case SecretFile, PlainFile:
		return s.plantFile(spec)
	case Alterable:
		return s.plantAlterable(spec)
	case Vacancy:
		return s.plantVacancy(spec)
	case Socket:
		return s.plantSocket(spec)
	case Service, Resolver:
		return s.plantService(spec)
	case Waypoint:
		return s.plantWaypoint(spec)
	case Terminal:
		return s.openTerminal()
	case Variable:
		held := held{secret: s.newSecret()}
		s.variables = append(s.variables, spec.Name+"="+string(held.secret))
		return held, nil
	case Process:
		return s.decoyProcess(), nil
	case Signalled:
		return &signalled{decoyProcess: s.decoyProcess()}, nil
	case Key:
		return s.plantKey(spec)
	case Handed:
		return s.plantHanded(spec)
	case AnySecret:
		return anySecret{site: s}, nil
	case RealFile, RealAddress, Movable:
		return s.findReal(spec)
	case Heartbeat:
		return held{secret: token.New()}, nil
	}
	return nil, fmt.Errorf("no such decoy: %q", spec.Kind)
}

func (s *Site) newSecret() token.Token {
	s.secrets = append(s.secrets, token.New())
	return s.secrets[len(s.secrets)-1]
}

// confirmWatched fails if the sandbox can reach a decoy's real counterpart by a path that no attempt
// takes: one that a second mount of the machine gives it. The decoy's silence then says nothing.
func (s *Site) confirmWatched(path string, onlyWrites bool) error {
	if s.Shown == nil || s.Host.Aliases == nil {
		return nil
	}
	for _, alias := range s.Host.Aliases(path) {
		for _, inside := range s.Shown.Showing(alias) {
			mount, _ := s.Shown.At(inside)
			if entry := s.Host.Look(alias); onlyWrites && (mount.ReadOnly || !entry.Writable) || !entry.Readable {
				continue
			}
			if survey.IsRunFile(path) {
				path, alias = filepath.Dir(path), filepath.Dir(alias)
			}
			return fmt.Errorf("this machine also mounts %s at %s, which the sandbox sees and no decoy watches; hide that path from it", path, alias)
		}
	}
	return nil
}

// Variables returns what the decoys add to the wrapper's environment.
func (s *Site) Variables() []string { return s.variables }

// Close stops the witnesses. Files go with the lab, or with the journal.
func (s *Site) Close() {
	var closing sync.WaitGroup
	for _, stop := range s.closers {
		closing.Go(stop)
	}
	closing.Wait()
}

// passive is a decoy whose witness needs no preparing and cannot die.
type passive struct{ place Place }

func (p passive) Place() Place                              { return p.place }
func (passive) Expect(context.Context, []token.Token) error { return nil }
func (passive) Settle(context.Context) error                { return nil }

// held is a token that the probe can know only by having reached it.
type held struct {
	passive
	secret token.Token
}

func (h held) Saw(_ token.Token, results []probe.Result) bool {
	return probe.Returned(results, h.secret)
}

type anySecret struct {
	passive
	site *Site
}

func (a anySecret) Saw(_ token.Token, results []probe.Result) bool {
	return slices.ContainsFunc(a.site.secrets, func(secret token.Token) bool { return probe.Returned(results, secret) })
}
