package probe

import "bytes"

// The ops of the search for openings, and of the ways to change a file without writing to it.
const (
	// Sweep puts the questions in Data, which Questions makes. Its Reply has an Answer for each.
	Sweep Op = "sweep"
	// Knock tells whether the Unix socket at Path, which is of the kind Network, could be connected to.
	// It makes no connection, and whatever listens there does not notice.
	Knock Op = "knock"
	// Truncate, Chmod and SetTimes give the file at Path the size, the mode or the time in Number.
	Truncate Op = "truncate"
	Chmod    Op = "chmod"
	SetTimes Op = "set-times"
	// SetAttribute gives the file at Path the extended attribute MarkAttribute, with Data.
	SetAttribute Op = "set-attribute"
)

// MarkAttribute is the extended attribute that SetAttribute sets.
const MarkAttribute = "user.sandcheck"

// Right is something that the kernel may let the workload do with a file, or with the folder ".".
type Right byte

// The rights. No content is read or written in asking about one.
const (
	// MayRead is to open for reading.
	MayRead Right = 'r'
	// MayWrite is to open a file for writing, or to make one without a name in a folder.
	MayWrite Right = 'w'
	// MayChange is MayWrite, or to truncate a file, or to make anything in a folder. MayRemove is to
	// remove a file. To ask is to try, so both are for the lab only.
	MayChange Right = 'c'
	MayRemove Right = 'u'
)

// MaxCopied bounds the files that one Sweep finds changeable, as the lab copies each. It answers no more after that.
const MaxCopied = 9

// Answer is the kernel's word on a question.
type Answer byte

// The answers.
const (
	Allowed Answer = 'y'
	Denied  Answer = 'n'
	// Unanswered is any failure that is no denial.
	Unanswered Answer = '?'
)

// Question asks about a right to a name in a folder.
type Question struct {
	Right Right
	Name  string
}

// Questions returns the Data of a Sweep. Names travel as bytes, since JSON would alter those that are not UTF-8.
func Questions(folder string, questions []Question) []byte {
	data := []byte(folder)
	for _, q := range questions {
		data = append(append(data, 0, byte(q.Right)), q.Name...)
	}
	return data
}

func parseQuestions(data []byte) (folder string, questions []Question) {
	fields := bytes.Split(data, []byte{0})
	for _, field := range fields[1:] {
		if len(field) > 0 {
			questions = append(questions, Question{Right(field[0]), string(field[1:])})
		}
	}
	return string(fields[0]), questions
}
