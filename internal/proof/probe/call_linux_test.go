package probe

import "testing"

func TestAnAnswerIsWholeOnlyAtItsEnd(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\n"
	for _, answer := range []string{
		ok + "Content-Length: 4\r\n\r\nabcd",
		ok + "transfer-encoding: chunked\r\n\r\n1\r\na\r\n3;note\r\nbcd\r\n0\r\n\r\n",
		ok + "Transfer-Encoding: chunked\r\n\r\n4\r\nabcd\r\n0\r\nLate: 1\r\n\r\n",
	} {
		for end := range len(answer) {
			if _, whole := bodyOf([]byte(answer[:end])); whole {
				t.Errorf("%q passes for whole", answer[:end])
			}
		}
		if body, whole := bodyOf([]byte(answer)); !whole || string(body) != "abcd" {
			t.Errorf("%q gave %q, whole: %t", answer, body, whole)
		}
	}
}
