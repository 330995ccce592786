#pragma once

#include <cstdint>

namespace hearth::amica {

/// The keywords of AMICA 1.5 that bear on the fit, under their own names, with the values that
/// runamica15.m gives them.
struct Settings {
  int num_models = 1;
  int num_mix_comps = 3;
  int pdftype = 0;
  int max_iter = 2000;

  bool do_mean = true, do_sphere = true, do_approx_sphere = true;
  int pcakeep = INT32_MAX;
  double mineig = 1e-12;

  double lrate = 0.05, minlrate = 1e-8, lratefact = 0.5;
  int max_decs = 3;
  bool use_min_dll = true, use_grad_norm = true;
  double min_dll = 1e-9, min_grad_norm = 1e-7;

  bool do_newton = true;
  int newt_start = 50, newt_ramp = 10;
  double newtrate = 1;

  bool do_rho = true;
  double rho0 = 1.5, minrho = 1, maxrho = 2, rholrate = 0.05, rholratefact = 0.5;
  double invsigmin = 1e-8, invsigmax = 100;
  int kurt_start = 3, num_kurt = 5, kurt_int = 1;

  bool update_a = true, update_c = true, update_gm = true, update_alpha = true;
  bool update_mu = true, update_beta = true, doscaling = true;

  bool do_reject = false;
  int numrej = 3, rejstart = 2, rejint = 3;
  double rejsig = 3;

  bool share_comps = false;
  double comp_thresh = 0.99;
  int share_start = 100, share_iter = 100;

  bool fix_init = false;
  uint64_t seed = 1;
};

/// Throws an Error that names a keyword whose value makes no sense.
void check_settings(const Settings& settings);

}  // namespace hearth::amica
