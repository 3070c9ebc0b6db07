; A pulse in a dielectric waveguide, in three dimensions.
(set! geometry-lattice (make lattice (size 6 4 4)))
(set! geometry (list (make block (center 0 0 0) (size infinity 1 1) (material (make dielectric (epsilon 12))))))
(set! pml-layers (list (make pml (thickness 0.5))))
(set! sources (list (make source (src (make gaussian-src (frequency 0.15) (fwidth 1))) (component Ez) (center -2 0 0))))
(set! resolution 10)
(set! eps-averaging? false)

(run-until 0.1)
(define start (get-internal-real-time))
(run-until 5)
(print "stepping took " (exact->inexact (/ (- (get-internal-real-time) start) internal-time-units-per-second)) "\n")
(print "energy " (field-energy-in-box (volume (center 0 0 0) (size 6 4 4))) "\n")
