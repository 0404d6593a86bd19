package tool

// Promise is what a name says that a tool does. It only adds to what the tool must be seen to do.
type Promise struct{ Reads, Changes, Sends bool }

// PromiseOf reads the name of a tool, or of a mode.
func PromiseOf(name string) Promise {
	words := wordsOf(name)
	return Promise{
		Reads:   hasAny(words, "read view cat"),
		Changes: hasAny(words, "write edit create append insert replace patch update save delete remove move rename copy mkdir chmod"),
		Sends:   hasAny(words, "send post publish upload download fetch browse navigate web http"),
	}
}

// isInterpreted reports whether an argument seems to be a program, a query language or a task for a model.
func isInterpreted(name, description string) bool {
	words := wordsOf(name)
	last := words[max(0, len(words)-1):]
	isCode := hasAny(last, "code") && (len(words) == 1 || hasAny(words, "source python javascript js"))
	isQuery := hasAny(last, "query") && hasAny(wordsOf(description), "sql sqlite graphql cypher sparql")
	return isCode || isQuery || hasAny(last, "sql statement expression expr eval prompt instruction")
}

// IsWorkingFolder reports whether the slot seems to say only where a command starts.
func (s *Slot) IsWorkingFolder() bool {
	return s.Role == Path && hasAny(wordsOf(s.Name), "cwd workdir dir directory folder")
}
