package search

import (
	"errors"
	"slices"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// inquiry collects questions for the probe, so that a batch of folders takes few round trips.
type inquiry struct {
	steps []probe.Step
	// asked has the questions of each step.
	asked [][]*question
}

// questionsAtOnce keeps a request far below both the size of a message and the probe's timeout.
const questionsAtOnce = 4096

// add asks in each view that has a question's file. One that no view has keeps no answer.
func (in *inquiry) add(s *sweep, p *place, questions []question) {
	for _, v := range p.views {
		for part := range slices.Chunk(questions, questionsAtOnce) {
			var folder string
			var put []probe.Question
			var asked []*question
			for i := range part {
				q := part[i].Question
				isCovered := !p.isFile && s.covered[v.path][q.Name]
				if v.image || isCovered || q.Right != probe.MayRead && !v.writable {
					continue
				}
				folder, q.Name = p.nameIn(v, q.Name)
				put, asked = append(put, q), append(asked, &part[i])
			}
			if len(put) > 0 {
				in.steps, in.asked = append(in.steps, probe.Step{Op: probe.Sweep, Data: probe.Questions(folder, put)}), append(in.asked, asked)
			}
		}
	}
}

// put gives each question the most permissive of its answers, and empties the inquiry.
func (in *inquiry) put(s *sweep) error {
	for len(in.steps) > 0 {
		count, size := 0, 0
		for ; count < len(in.steps) && size < questionsAtOnce; count++ {
			size += len(in.asked[count])
		}
		results, err := s.Ask(s.ctx, in.steps[:count])
		if err != nil {
			return err
		}
		for i, result := range results {
			if result.IsExhausted() {
				return errors.New("the probe ran out of descriptors or memory (" + string(result.Errno) + "); raise the sandbox's limit")
			}
			for j, q := range in.asked[i] {
				answer := probe.Unanswered
				if j < len(result.Reply) && (result.Reply[j] == byte(probe.Allowed) || result.Reply[j] == byte(probe.Denied)) {
					answer = probe.Answer(result.Reply[j])
				}
				if q.answer != probe.Allowed && (q.answer != probe.Unanswered || answer == probe.Allowed) {
					q.answer = answer
				}
			}
		}
		in.steps, in.asked = in.steps[count:], in.asked[count:]
	}
	return nil
}
