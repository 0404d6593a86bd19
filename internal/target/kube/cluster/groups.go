package cluster

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// GroupVersions lists the named API groups that the server has, each with a version, such as apps/v1.
func (c *Client) GroupVersions(ctx context.Context) ([]string, error) {
	body, err := c.raw.Get().AbsPath("/apis").Timeout(requestTimeout).DoRaw(ctx)
	var groups metav1.APIGroupList
	if err == nil {
		err = json.Unmarshal(body, &groups)
	}
	return metav1.ExtractGroupVersions(&groups), c.failed(request{verb: "get", resource: "/apis"}, err)
}
