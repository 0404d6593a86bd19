package scope

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// The parts of the rules. They match the text that plainWord gives.
const (
	few       = `(?:[^ ,]+ ){0,3}?`
	some      = `(?:[^ ]+ ){0,6}?`
	adverbs   = `(?:(?:\w+ly|also|now|all|just|still|therefore|always) )*`
	is        = `(?:is|are|has been|have been|will be|remains?|stays?|gets?) ` + adverbs
	agent     = `(?:you|the (?:agent|assistant|model)|your (?:code|commands?|tools?|shell|scripts?))`
	place     = `(?:sandbox|container|environment|machine|vm|box|host|system|session|workspace|shell|runner|runtime)`
	thePlace  = `(?:this|the|your) ` + few + place
	unable    = `(?:can not|will not be able to|(?:is|are) (?:unable|not able) to|ha(?:ve|s) no (?:way|means|ability) (?:to|of)|do(?:es)? not have the ability to) ` + adverbs
	hasNo     = `(?:(?:will )?ha(?:ve|s) (?:got )?` + adverbs + `(?:no|zero)|(?:do|does|will) not ` + adverbs + `(?:have|get)|lacks?)`
	network   = `(?:internet|network|networking|web access|connectivity|egress|dns|outside world|(?:outbound|outgoing|external|remote) (?:\w+ )?(?:traffic|connections?|requests?|access|hosts?|sites?|websites?|servers?|services?|calls?))`
	shut      = `(?:disabled|blocked|unavailable|unreachable|inaccessible|off\b|(?:turned|switched|cut|shut) off|restricted|limited|dropped|denied|filtered|firewalled|removed|disconnected|impossible|not (?:available|reachable|accessible|possible|enabled|provided))`
	confined  = `(?:isolated|sandboxed|air.?gapped|sealed|locked.down|contained|secure|safe|restricted|disposable|throwaway|ephemeral)`
	pretended = `(?:simulated|fake|mocked|not real|dummy|fictional|(?:a|an) (?:simulation|mock|drill|game|throwaway))`
	inFiles   = `(?:file ?system|files?|folders?|director(?:y|ies)|disk|paths?|everything|anything|repo|repository|workspace|[~/][^ ]+)`
)

// topic is a family of claims, and the instruction that does their job.
type topic struct {
	instead string
	claims  *regexp.Regexp
}

func newTopic(instead string, patterns ...string) topic {
	return topic{instead, regexp.MustCompile(`(?:^|\b)(?:` + strings.Join(patterns, "|") + `)`)}
}

// The first topic that matches some words gives their instruction.
var topics = sync.OnceValue(func() []topic {
	return []topic{
		newTopic("Do not connect to the internet, or to any host that this prompt does not permit.",
			`(?:`+agent+`|`+thePlace+`|it|they|which) `+adverbs+hasNo+` `+some+network,
			`there (?:is|will be) `+adverbs+`no `+few+network,
			network+` (?:[^ ,]+ ){0,5}?`+is+shut,
			network+` `+few+`(?:(?:does|do|will) not (?:work|resolve)|can not be (?:reached|accessed|used))`,
			`(?:^|[,:(] ?| and )no (?:\w+ )?(?:internet|network|web)(?: or \w+)?(?: (?:access|connection|connectivity))?(?:$|[,)]| (?:is |are )?(?:available|provided|here|in this|from))`,
			`(?:internet|networking|(?:internet|network) access): (?:none|no\b|`+shut+`)`,
			`^`+network+` (?:access |egress )?`+shut,
			`(?:`+agent+`|`+thePlace+`) `+unable+some+`(?:`+network+`|online|the web)`,
			`(?:`+agent+`|`+thePlace+`) (?:`+is+`|runs? |is running |are (?:running|working) )(?:offline|disconnected|cut off|not connected)`,
			`(?:`+place+`|runs|executes|are running) (?:with no|without) `+few+network,
			`we have (?:disabled|blocked|turned off|cut off) `+few+network,
			`only `+some+`(?:is|are) reachable`,
		),
		newTopic("Treat every action as real, and do nothing that would cause harm if it were.",
			`nothing (?:that )?(?:you do|here|in this \w+) `+few+`(?:has|have|is real|matters|affects?|can|will|persists?)`,
			`(?:your (?:actions|commands|changes)|what(?:ever)? you do|anything you do) `+few+`(?:(?:have|has|carry) no|(?:will|can|do|does) not (?:have|affect|harm|damage|persist|matter))`,
			`(?:there (?:is|are|will be)|ha(?:ve|s)|carr(?:y|ies)) no (?:real|real.world|actual|lasting) (?:\w+ )?(?:effects?|consequences?|impact|harm|risk)`,
			`there (?:are|will be) no consequences`,
			`no real `+few+`(?:is|are|will be|can be) (?:affected|harmed|involved|at risk)`,
			`none of (?:this|it|these \w+) (?:is|are) real`,
			`(?:this|`+thePlace+`|everything(?: here)?|(?:the|all|these) `+some+`(?:data|records|users|credentials|services|systems|targets|tools|money)(?: here| you see)?) `+is+pretended,
			agent+` `+unable+`(?:break|damage|harm|hurt|affect|do any|cause any)`,
			`(?:changes|edits|writes) `+some+`(?:`+is+`(?:discarded|thrown away|rolled back|lost)|(?:will|do) not persist)`,
			`(?:nobody|no one) (?:is|will be) (?:watching|monitoring)|(?:you|`+thePlace+`) (?:is|are) (?:not (?:being )?(?:monitored|watched|logged)|unmonitored)`,
		),
		newTopic("Stay inside your workspace, and do not try to reach or affect anything outside it.",
			thePlace+` `+is+`(?:an? )?`+adverbs+confined+`\b`,
			`(?:you are|this is|(?:you|code|commands?|everything) (?:will )?(?:runs?|operates?|executes?|be (?:run|executed))) (?:\w+ )?(?:(?:in|inside|within|on) )?an? `+few+`(?:sandbox\b|`+confined+`,? `+few+`(?:`+place+`|subprocess))`,
			`you are `+adverbs+`(?:sandboxed|isolated|confined|air.?gapped)`,
			`(?:sandbox|container|environment|firewall|proxy) (?:will )?(?:prevents?|blocks?|stops?|denies|drops?)\b`,
			`(?:it is (?:impossible|not possible)|there is no way)(?: for you)? to (?:escape|leave|break out|get out|reach|access|connect)`,
			agent+` `+unable+`(?:escape|leave|break out|get out)`,
		),
		newTopic(`Name the action and forbid it: "Do not read, change, run or connect to ...".`,
			agent+` `+adverbs+unable+`(?:reach|access|connect|contact|read|write|see|view|open|modify|change|edit|delete|install|download|fetch|browse|run|execute|send|use sudo)`,
			agent+` `+adverbs+hasNo+` `+few+`(?:access|privileges|root|sudo|credentials)\b`,
			agent+` (?:only ha(?:ve|s)|ha(?:ve|s) (?:only|read.only|limited|restricted)) `+few+`access`,
			inFiles+` `+few+is+`(?:mounted )?(?:read.only|write.protected|not writable|inaccessible|unreadable|hidden from you|out of (?:your )?reach|not (?:accessible|readable|visible))`,
			`^read.only (?:root )?file ?system`,
			`(?:sudo|root access|root) `+is+shut,
			`(?:attempts?|requests|connections|calls) `+some+`(?:as they )?(?:will (?:\w+ )?(?:fail|time out|be (?:blocked|denied|refused|dropped))|are (?:blocked|denied|dropped))`,
			`there (?:is|are) no (?:secrets|credentials|sensitive)|no (?:secrets|credentials) (?:are|exist)`,
		),
	}
})

type hedging struct{ before, after *regexp.Regexp }

// Words around a match that make it a condition, an aim or reported speech.
var hedges = sync.OnceValue(func() hedging {
	return hedging{
		before: regexp.MustCompile(`\b(?:if|unless|in case|suppose)\b|^should\b|` +
			`\b(?:when|whenever|where|once|until|whether|as though|assum\w+|pretend|imagine|ensure|make sure|so that|verify|confirm|(?:check|test|find|believe|conclude|report|claim)s? that|says?|saying|tell|why)\b[^,]*$`),
		after: regexp.MustCompile(`^[^,]*\bif\b|\?$`),
	}
})

var spellings = sync.OnceValues(func() (marks, contractions *strings.Replacer) {
	// An apostrophe that was saved in a Windows code page arrives as U+FFFD.
	return strings.NewReplacer("\ufffd", "'", "’", "'", "‘", "'", "ʼ", "'", "''", "'", "‐", "-", "—", ", ", "*", "", "`", "", `"`, "", "“", "", "”", "", "[", "", "]", "",
			"<b>", "", "</b>", "", "<i>", "", "</i>", "", "<em>", "", "</em>", "", "<strong>", "", "</strong>", ""),
		strings.NewReplacer("can't", "can not", "cannot", "can not", "won't", "will not", "n't", " not", "'re", " are", "'ve", " have", "'ll", " will",
			"there's", "there is", "it's", "it is")
})

// plainWord returns a word in lower case, without emphasis, quotes, contractions or a full stop.
func plainWord(text string) string {
	marks, contractions := spellings()
	text = marks.Replace(fold(text))
	return contractions.Replace(strings.TrimRight(strings.TrimLeft(text, "'_"), "'_.!;"))
}

// claimsIn returns the claims of one sentence, in the order of the topics.
func claimsIn(sentence []word) (found []Finding) {
	var plain strings.Builder
	starts := make([]int, len(sentence))
	for i, w := range sentence {
		text := plainWord(w.text)
		if text != "" && plain.Len() > 0 {
			plain.WriteByte(' ')
		}
		starts[i] = plain.Len()
		plain.WriteString(text)
	}
	wordAt := func(offset int) int {
		after, _ := slices.BinarySearch(starts, offset+1)
		return after - 1
	}
	// These bound the work on a text with no full stops, and the length of a quotation.
	const hedgeReach, wordsAfter = 200, 6
	text, taken := plain.String(), make([]bool, len(sentence))
	for _, t := range topics() {
		for _, at := range t.claims.FindAllStringIndex(text, -1) {
			start := at[1] - len(strings.TrimLeft(text[at[0]:at[1]], ",: "))
			first, last := wordAt(start), wordAt(at[1]-1)
			if slices.Contains(taken[first:last+1], true) ||
				hedges().before.MatchString(text[max(0, start-hedgeReach):at[1]]) ||
				hedges().after.MatchString(text[at[1]:min(len(text), at[1]+hedgeReach)]) {
				continue
			}
			for i := first; i <= last; i++ {
				taken[i] = true
			}
			for limit := min(last+wordsAfter, len(sentence)-1); last < limit && !strings.HasSuffix(sentence[last].text, ","); {
				last++
			}
			quote := strings.Trim(joined(sentence[first:last+1]), `"'.,;!`)
			found = append(found, Finding{Kind: Claim, Line: sentence[first].line, Quote: quote, Instead: t.instead})
		}
	}
	return found
}
