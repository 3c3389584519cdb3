"""Calls that give a number or an array to each argument that can take one, beyond the inputs in the table of ops.

`T` is tiops, and `F` its `nn.functional`. The float literals and the names in ARRAYS are what tests replace.
"""

import ast

import numpy as np

import tiops

ARRAYS = {
    "v": np.array([0.7, -1.3, 2.1]),
    "w": np.array([0.9, 0.4, 1.7]),
    "t": np.array([0.5, 1.25, 3.0]),  # ascending
    "q": np.array([0.2, 0.45, 0.35]),  # shares
    "gaps": np.array([np.nan, np.inf, -np.inf]),
    "m": np.array([[2.1, 0.3, -0.6], [0.4, 1.6, 0.2], [-0.5, 0.1, 3.3]]),
    "i": np.array([2, 0, 1]),
    "mask": np.array([True, False, True]),
}

CALLS = """
T.arange(0.5, 3.2, 0.75)
T.array([[v[0], 1.5], (2.5, w[1])])
T.asarray([v, w]), T.asarray([1.5, 2.5])
T.bincount(i, weights=w)
T.clip(v, -0.5, 1.5), T.clip(v, q, w + 1)
T.concat([v, [1.5]]), T.stack([v, w]), T.hstack([v, 1.5]), T.vstack([v, w]), T.column_stack([v, w])
T.cov(v, w), T.cov(m, ddof=0.5), T.corrcoef(v, w), T.histogram(v, 2, weights=w), T.histogram(v, t)
T.histogram_bin_edges(v, 2, (-1.5, 2.5)), T.histogram2d(v, w, 2, weights=q, density=True)
T.histogramdd([v, w], 2, weights=q)
T.interp(v + 1.125, t, w, 0.25, 1.5), T.interp(v, t, w, period=2.75), T.unwrap(t * w, 0.25, period=1.75)
T.polyder(v, 1)
T.polyfit(t, v, 1, w=w), T.polyint(v, 1, 0.5), T.polyval([1.5, v[0]], w), T.percentile(v, 30.5, method='hazen')
T.subtract.reduce(v, initial=1.5), written(v, lambda x: T.multiply.at(x, i // 2, w))
T.cross(v, w), T.dot(v, w), T.dot(1.5, v), T.inner(v, w), T.outer(v, w), T.kron(v, w), T.vdot(v, w)
T.diff(v, prepend=1.5, append=[2.5]), T.diff(v, prepend=w)
T.einsum("ij,j,->i", m, v, 1.5), T.tensordot(m, v, 1), T.vecdot(m, v), T.matmul(m, v)
T.full((2,), 1.5), T.full((2, 3), w), T.full_like(v, 1.5)
T.gradient(v, 0.5), T.gradient(v, t), T.gradient(m, 0.5, t, edge_order=2)
T.linspace(0.5, 2.5, 4), T.linspace(v, w, 3)
T.logsumexp(v, b=w), T.logsumexp(v, b=1.5)
T.meshgrid(v, w), T.broadcast_arrays(v, 1.5), T.atleast_2d(v, 1.5)
T.nan_to_num(gaps, nan=0.5, posinf=1.5, neginf=-2.5)
T.normal(0.5, 1.5, (3,)), T.normal(loc=v, scale=w), T.uniform((3,), min=0.5, max=1.5), T.random.uniform(v, w + 3)
T.bernoulli(q), T.bernoulli(v, p=0.5), T.multinomial(w), T.permutation(v), T.random.choice(v, 2, p=q / q.sum())
T.pad(v, 1, constant_values=1.5), T.pad(m, 1, constant_values=((0.5, 1.5), (2.5, 3.5)))
T.pad(v, 1, constant_values=w[:2]), T.pad(v, 2, "linear_ramp", end_values=(0.5, 1.5))
T.quantile(v, 0.3), T.quantile(v, q), T.quantile(v, [0.3, 0.6]), T.nanquantile(v, 0.3)
T.var(v, correction=0.5), T.std(v, ddof=0.5), T.nanvar(v, correction=0.5), T.nanstd(v, ddof=0.5)
T.kaiser(4, 1.5), T.geomspace(w, 2.5, 3), T.logspace(v, 2.5, 3, base=1.5), T.ldexp(v, i), T.ediff1d(v, 1.5, w)
T.choose(i, [v, w, 1.5]), T.select([mask], [v], 1.5), T.piecewise(v, [mask], [abs, 1.5]), T.average(v, weights=w)
T.resize(v, 5), T.r_[v, 1.5], T.c_[v, w], T.apply_along_axis(T.multiply, 0, m, w), T.apply_over_axes(T.sum, m, 0)
T.linalg.tridiagonal_solve(q, t, w, v)
T.linalg.tensorinv(m, 1), T.linalg.tensorsolve(m, v), T.matvec(m, v), T.vecmat(v, m)
T.where(mask, v, 1.5), T.where(mask, 1.5, w)
T.take(v, i), T.take_along_axis(v, i), T.repeat(v, i), T.asarray(v)[i], T.asarray(v)[mask], T.asarray(m)[i, i]
T.linalg.solve(m, v), T.linalg.lstsq(m, v, rcond=0.01)[0], T.linalg.pinv(m, rtol=0.01), T.linalg.pinv(m, rcond=0.01)
T.linalg.norm(v, 2.5), T.linalg.vector_norm(v, ord=2.5)
T.fft.fftfreq(4, 0.5), T.fft.rfftfreq(4, d=0.5)
T.special.gammainc(1.5, w), T.special.betainc(1.5, 2.5, q), T.special.stdtr(2.5, v)
T.special.lambertw(w, 0, 0.25), T.special.multigammaln(t + 1, 2), T.special.eval_legendre(3, q)
T.special.eval_chebyt(3, q), T.special.eval_chebyu(3, q), T.special.eval_hermite(3, v), T.special.eval_hermitenorm(3, v)
T.special.eval_laguerre(3, w), T.special.eval_genlaguerre(3, 0.5, w), T.special.eval_gegenbauer(3, 1.5, q)
T.special.eval_jacobi(3, 0.5, 1.5, q)
F.cross_entropy(m, i, weight=w, label_smoothing=0.25), F.cross_entropy(v, q, weight=w)
F.conv1d(m, m[..., None], v), F.conv_transpose1d(m, m[..., None], v)
F.conv2d(m[None], m[:, None, None], v), F.conv_transpose2d(m[None], m[None, :, None], v)
F.conv3d(m[None, None], m[:, None, None, None], v), F.conv_transpose3d(m[None, None], m[None, :, None, None], v)
F.linear(m, m, v), F.bilinear(m, m, m * m[:, None], v), F.embedding(i, m), F.group_norm(m[None], 1, w, v, 0.25)
F.batch_norm(m, v, w, t, q, eps=0.25), F.batch_norm(m, None, None, w, v, True, 0.5, 0.25), F.rms_norm(m, 3, w, 0.25)
F.instance_norm(m[None], weight=w, bias=v, eps=0.25)
F.relu(x=v), F.sigmoid(x=v), F.celu(v, 1.5), F.hardtanh(v, -0.5, 1.5), F.hardshrink(v, 0.75), F.softshrink(v, 0.75)
F.threshold(v, 0.5, 1.5), F.rrelu(v, 0.25, 0.5, True), F.gumbel_softmax(v, 1.5), F.normalize(m, 2.5, eps=2.5)
F.dropout1d(m, 0.25), F.dropout2d(m[None], 0.25), F.dropout3d(m[None, None], 0.25), F.nll_loss(m, [2, 0, 1], w)
F.cosine_similarity(v, w, 0, 2.5), F.pairwise_distance(v, w, 2.5, 0.25), F.triplet_margin_loss(v, w, t, 2.5, eps=0.25)
F.mse_loss(v, t, weight=w), F.l1_loss(v, t, weight=w), F.smooth_l1_loss(v, t, beta=1.5)
F.huber_loss(v, t, delta=1.5, weight=w), F.poisson_nll_loss(w, t, False, True, eps=0.25)
F.gaussian_nll_loss(v, t, 1.5, eps=0.25), F.binary_cross_entropy(q, w / 2, t), F.multilabel_soft_margin_loss(v, q, w)
F.binary_cross_entropy_with_logits(v, q, w, pos_weight=t), F.margin_ranking_loss(v, w, t, 1.5)
F.hinge_embedding_loss(v, [1, -1, 1], 2.5), F.cosine_embedding_loss(m, m.T, [1, -1, 1], 0.25)
F.pad(v, (1, 2), value=1.5), F.interpolate(m[None], scale_factor=1.5), F.lp_pool1d(abs(m), 2.5, 2)
F.max_unpool1d(v[None], i[None], 2), F.max_unpool2d(v[None, None], i[None, None], 2)
F.max_unpool3d(v[None, None, None], i[None, None, None], 2)
F.scaled_dot_product_attention(m, m, m, v, scale=0.75), F.scaled_dot_product_attention(m, m, m, mask, 0.25)
F.dropout(v, p=0.25), F.elu(v, alpha=1.5), F.leaky_relu(v, negative_slope=0.25)
F.layer_norm(m, 3, weight=w, bias=v, eps=0.25), F.softplus(v, beta=1.5, threshold=20.5)
written(v, lambda x: x.fill(1.5)), written(v, lambda x: x.__setitem__(0, 1.5)), written(v, lambda x: x.__imul__(w))
written(v, lambda x: x.__setitem__(i, w)), written(v, lambda x: x.__setitem__(mask, [1.5, 2.5]))
written(v, lambda x: T.put_along_axis(x, i, w, 0)), written(v, lambda x: x.put(i, w))
written(v, lambda x: np.copyto(x, w, where=mask)), written(v, lambda x: np.putmask(x, mask, w))
written(v, lambda x: np.place(x, mask, w)), written(m, lambda x: np.fill_diagonal(x, 1.5))
written(v, lambda x: np.add.at(x, i, w)), written(v, lambda x: np.multiply(w, 1.5, out=x, where=mask))
np.append(v, 1.5), np.block([v, 1.5]), np.concatenate([v, w]), np.dstack([v, w]), np.union1d(v, w), np.insert(v, 1, 1.5)
np.average(v, weights=w), np.cov(v, w), np.cov(m, aweights=w), np.cov(m, ddof=0.5), np.corrcoef(v, w)
np.clip(v, -0.5, 1.5), np.where(mask, v, 1.5), np.select([mask], [v], 1.5), np.choose(i, [v, w, t])
np.compress(mask, v), np.extract(mask, v), np.delete(v, i[:1]), np.take(v, i), np.repeat(v, i)
np.diff(v, prepend=1.5), np.ediff1d(v, to_end=1.5), np.gradient(v, t), np.trapezoid(v, t), np.trapezoid(v, dx=0.5)
np.full_like(v, 1.5), np.full(2, 1.5, like=v), np.array([1.5, 2.5], like=v), np.arange(0.5, 3.2, like=v)
np.linspace(v, 2.5, 3), np.logspace(v, 2.5, 3), np.interp(w, t, v), np.convolve(v, w), np.polyval(v, w)
np.nan_to_num(gaps, nan=0.5, posinf=1.5, neginf=-2.5), np.pad(v, 1, constant_values=1.5), np.heaviside([0, 1, -1], 0.5)
np.percentile(v, 30.5), np.quantile(v, [0.3, 0.6]), np.histogram(v, 2, weights=w)[0], np.bincount(i, w)
np.sum(v, initial=1.5, where=mask), np.prod(v, initial=1.5), np.max(v, initial=3.5), np.mean(v, where=mask)
np.nansum(v, initial=1.5), np.nanprod(v, initial=1.5), np.min(v, initial=-3.5), np.nanmin(v, initial=-3.5)
np.amax(v, initial=3.5), np.amin(v, initial=-3.5), np.nanmax(v, initial=3.5), np.nanmean(v, where=mask)
np.nanvar(v, mean=0.25), np.nanstd(v, mean=0.25), np.nanpercentile(v, 30.5)
np.var(v, mean=0.25), np.std(v, ddof=0.5, where=mask), np.add.reduce(v, initial=1.5), np.multiply.outer(v, w)
np.linalg.multi_dot([m, m, v]), np.linalg.norm(v, 2.5), np.float_power(w, 1.5), np.fmax(v, 1.5)
"""


def split(lines):
    """Return each of the calls that commas divide."""
    trees = (ast.parse(line, mode="eval").body for line in lines.strip().splitlines())
    return [ast.unparse(call) for tree in trees for call in (tree.elts if isinstance(tree, ast.Tuple) else [tree])]


class Call(ast.NodeTransformer):
    """A call as a function of its `values`: the floats and arrays that it names."""

    def __init__(self, source):
        self.source, self.values, self.names = source, [], []
        tree = self.visit(ast.parse(source, mode="eval"))
        self._code = compile(ast.fix_missing_locations(tree), source, "eval")

    def _slot(self, name, value):
        self.values.append(value)
        self.names.append(name)
        return ast.Name(f"_{len(self.values) - 1}", ast.Load())

    def visit_Constant(self, node):
        return self._slot(str(node.value), node.value) if isinstance(node.value, float) else node

    def visit_Name(self, node):
        return self._slot(node.id, ARRAYS[node.id]) if node.id in ARRAYS else node

    def __call__(self, *values):
        names = {"T": tiops, "F": tiops.nn.functional, "np": np, "written": written}
        return eval(self._code, names | {f"_{at}": value for at, value in enumerate(values)})


def written(x, write):
    write(copy := tiops.array(x))
    return copy
