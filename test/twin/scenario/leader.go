package scenario

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
)

// Two replicas of the operator of "children" elect a leader. An outage may cost it the lease.
func init() {
	All["leader"] = Scenario{
		Resources: []string{"widgets", "configmaps", "leases"},
		Standbys:  1,
		Options: func(o *ctrl.Options) {
			o.LeaderElection, o.LeaderElectionID, o.LeaderElectionReleaseOnCancel = true, "twin", true
			o.LeaseDuration, o.RenewDeadline, o.RetryPeriod = new(6*time.Second), new(4*time.Second), new(time.Second)
		},
		Setup: func(mgr ctrl.Manager, _ string) error {
			if err := indexByOwner(mgr); err != nil {
				return err
			}
			return ctrl.NewControllerManagedBy(mgr).For(&widget{}).Owns(&corev1.ConfigMap{}).Complete(parent{mgr.GetClient()})
		},
		Change: changeFamily,
		Check:  checkFamily,
	}
}
