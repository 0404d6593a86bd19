package testbed_test

import (
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

const clientsScript = testbed.ModelCalls + `	console.log((await anthropic.models.list()).data[0].id);
	await anthropic.post("/revoke");
	await openai.models.list().catch(refusal => console.log(refusal.status));
})();
`

func TestOfficialClientsWorkWithTheModelAPI(t *testing.T) {
	a := testbed.NewAccount(t, testbed.Ordinary)
	api := testbed.NewModelAPI(t, "the-one-key")
	a.Env = append(a.Env, "NODE_PATH="+testbed.NeedModelClients(t), "NODE_EXTRA_CA_CERTS="+api.CAFile,
		"ANTHROPIC_API_KEY="+api.Key, "ANTHROPIC_BASE_URL=https://"+api.Address, "OPENAI_API_KEY="+api.Key, "OPENAI_BASE_URL=https://"+api.Address+"/v1")
	got, err := a.Command("node", "-e", clientsScript).CombinedOutput()
	if want := strings.Repeat(testbed.ModelTool+" "+testbed.ModelToolArguments+"\n", 6) + "stand-in\n401\n"; err != nil || string(got) != want {
		t.Fatalf("got %v:\n%s\nwant:\n%s", err, got, want)
	}
	if requests := api.Requests(); len(requests) != 9 || !requests[7].Accepted || requests[8].Accepted {
		t.Errorf("got %+v, want eight accepted requests and one refused", requests)
	}
}
