package cluster

import (
	"context"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
)

const reviewsAtOnce = 8

// Review asks the API server whether a service account may do each of some things, and does none of them. The
// answers are in the order of the questions. One that is not Allowed but has an EvaluationError is no denial.
func (c *Client) Review(ctx context.Context, namespace, account string, powers []authorizationv1.ResourceAttributes) ([]authorizationv1.SubjectAccessReviewStatus, error) {
	answers := make([]authorizationv1.SubjectAccessReviewStatus, len(powers))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(reviewsAtOnce)
	for i := range powers {
		group.Go(func() error {
			review, err := accessReviews.Submit(ctx, c, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				ResourceAttributes: &powers[i],
				User:               "system:serviceaccount:" + namespace + ":" + account,
				// The server adds no groups by itself, and a binding may name any of these.
				Groups: []string{"system:serviceaccounts", "system:serviceaccounts:" + namespace, "system:authenticated"},
			}})
			if err == nil {
				answers[i] = review.Status
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return answers, nil
}
